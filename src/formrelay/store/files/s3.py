"""Uploaded files in S3-compatible storage. Its address and credentials come from the usual AWS_* variables."""

import logging
import os
import re
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from urllib.parse import urlsplit

from obstore.exceptions import BaseError
from obstore.store import S3Store

from formrelay.base.errors import NotFound, SetupError, Unavailable
from formrelay.forms.uploads import Upload
from formrelay.net.addresses import is_loopback
from formrelay.store.files.file_store import MARKERS

log = logging.getLogger(__name__)

_PART_BYTES = 5 * 1024 * 1024  # the least that S3 takes
_FILE_ID = re.compile(r"[0-9a-f]{32}")
_FAILURES = (BaseError, OSError)


class BucketStore:
    def __init__(self, url: str) -> None:
        self._url = url
        endpoint = urlsplit(os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT") or "")
        plain = is_loopback(endpoint.hostname or "") or os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("1", "true")
        if "@" in urlsplit(url).netloc:
            raise SetupError("--files takes no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
        if endpoint.scheme == "http" and not plain:
            raise SetupError(
                f"Files would go to {endpoint.hostname} unencrypted. Use https, or set AWS_ALLOW_HTTP=true."
            )
        try:
            self._bucket = S3Store.from_url(
                url,
                client_options={"allow_http": plain},
                # A caller is waiting, and is better served by a 503 than by minutes of retries.
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)},
            )
        except (BaseError, ValueError) as error:
            raise self._unusable(error) from None

    def __str__(self) -> str:
        return self._url

    async def put(self, uploads: Collection[Upload]) -> None:
        with _failing_as("stored"):
            for upload in uploads:
                await self._bucket.put_async(upload.id, upload.content, chunk_size=_PART_BYTES, max_concurrency=2)

    async def read(self, file_id: str) -> AsyncIterator[bytes]:
        # A request for each part, since one reply has a time limit that a slow reader would pass.
        with _failing_as("read"):
            try:
                size = (await self._bucket.head_async(file_id))["size"]
                for start in range(0, size, _PART_BYTES):
                    end = min(size, start + _PART_BYTES)
                    yield bytes(await self._bucket.get_range_async(file_id, start=start, end=end))
            except FileNotFoundError:
                raise NotFound("That file is no longer stored.") from None

    async def remove(self, file_ids: Iterable[str]) -> None:
        if names := list(file_ids):
            with _failing_as("removed"), suppress(FileNotFoundError):
                await self._bucket.delete_async(names)

    async def older_than(self, seconds_since_1970: float) -> AsyncIterator[list[str]]:
        with _failing_as("listed"):
            async for listed in self._bucket.list(chunk_size=1000):
                yield [
                    each["path"]
                    for each in listed
                    if _FILE_ID.fullmatch(each["path"]) and each["last_modified"].timestamp() < seconds_since_1970
                ]

    async def markers(self) -> set[str]:
        try:
            return {each["path"].rpartition("/")[2] for each in await self._bucket.list(MARKERS).collect_async()}
        except _FAILURES as error:
            raise self._unusable(error) from None

    async def set_marker(self, name: str, *, present: bool) -> None:
        path = f"{MARKERS}/{name}"
        try:
            await (self._bucket.put_async(path, b"") if present else self._bucket.delete_async(path))
        except _FAILURES as error:
            raise self._unusable(error) from None

    def _unusable(self, error: Exception) -> SetupError:
        return SetupError(
            f"Cannot use {self._url}: {_reason(error)}. Check that the bucket exists, "
            "and AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL."
        )


@contextmanager
def _failing_as(participle: str) -> Iterator[None]:
    """Turn an S3 failure into our error. Its reason is only logged, to hide the bucket's address from callers."""
    try:
        yield
    except _FAILURES as error:
        log.error("Files cannot be %s: %s.", participle, _reason(error))
        raise Unavailable(f"Files cannot be {participle} now: their store is away. Try again later.") from error


def _reason(error: Exception) -> str:
    """The reason for an S3 failure: its code if there is one. The rest repeats the request and signature."""
    code = re.search(r"<Code>(\w+)</Code>", str(error))
    return code[1] if code else str(error).partition("\n")[0].rstrip(".")
