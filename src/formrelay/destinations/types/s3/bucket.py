"""A prefix in an S3 bucket, as a folder."""

import hashlib
import mimetypes
import re
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING
from urllib.parse import quote

from formrelay.destinations.files.transfer import Content, Folder, Refusal, SubmissionFault
from formrelay.net.outcomes import Outcome
from formrelay.net.request import HttpRequest

if TYPE_CHECKING:
    from formrelay.net.http import HttpClient

_NO_BODY = hashlib.sha256().hexdigest()
_NO_TIMEOUT = 24 * 3600  # the transfer's own deadline is the one that counts
_CODE = re.compile(r"<Code>([A-Za-z0-9.]{1,60})</Code>")
_MESSAGE = re.compile(r"<Message>([^<]*)</Message>")
_OF_ONE_FILE = {
    "KeyTooLongError",
    "KeyTooLong",
    "InvalidObjectName",
    "XMinioInvalidObjectName",
    "EntityTooLarge",
    "XAmzContentSHA256Mismatch",
}
_WRONG_REGION = "Check the region: it is not the bucket's."
_ADVICE = {
    "InvalidAccessKeyId": "It does not know the access key. Check auth.username.",
    "SignatureDoesNotMatch": "Check the access key and the secret key, in auth.username and auth.password.",
    "NoSuchBucket": "Check the bucket's name in the URL, and the endpoint.",
    "AccessDenied": "The access key needs the right to put and to delete objects there.",
    "AuthorizationHeaderMalformed": _WRONG_REGION,
    "PermanentRedirect": _WRONG_REGION,
    "RequestTimeTooSkewed": "The clock of formrelay's server is wrong.",
}
# Browsers open what a bucket serves, so a respondent's file gets no type that can hold a script.
_SAFE_TYPE = re.compile(r"(image/(?!svg)|audio/|video/).*|application/(pdf|json)")


class Bucket(Folder):
    def __init__(self, http: "HttpClient", url: str, sign: Callable[[str, str, str], dict[str, str]]) -> None:
        """`url` ends in a slash. `sign` gives the headers for a method, a URL and the body's digest."""
        self._http = http
        self._url = url
        self._sign = sign

    async def upload(self, path: str, content: Content) -> None:
        kind = mimetypes.guess_type(path)[0] or ""
        headers = {
            "Content-Length": str(content.size),
            "Content-Type": kind if _SAFE_TYPE.fullmatch(kind) else "application/octet-stream",
        }
        body = _Body(content.read)
        outcome = await self._send("PUT", path, content.digest, headers, body)
        if body.fault:
            raise body.fault
        _expect_success(outcome, "the upload")

    async def remove(self, path: str) -> None:
        outcome = await self._send("DELETE", path, _NO_BODY, {}, None)
        if _code(outcome) not in ("NoSuchKey", *_OF_ONE_FILE):  # with those, there is no such object
            _expect_success(outcome, "to delete a file")

    async def _send(
        self, method: str, path: str, digest: str, headers: dict[str, str], body: "_Body | None"
    ) -> Outcome:
        url = self._url + quote(path)
        return await self._http.send(
            HttpRequest(method, url, headers | self._sign(method, url, digest), body, _NO_TIMEOUT)
        )


class _Body:
    """A request's body that keeps a failure to read it, which the HTTP client would report as the connection's."""

    def __init__(self, read: Callable[[], AsyncIterator[bytes]]) -> None:
        self.fault: Refusal | None = None
        self._read = read

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._read():
                yield chunk
        except Refusal as fault:
            self.fault = fault
            raise


def _code(outcome: Outcome) -> str | None:
    found = _CODE.search(outcome.response or "")
    return found[1] if found else None


def _expect_success(outcome: Outcome, step: str) -> None:
    if outcome.status is None:
        raise NoReply(outcome)
    if outcome.status // 100 != 2:
        code = _code(outcome)
        words = f"The S3 server refused {step} ({code or outcome.status}). {_ADVICE.get(code or '', '')}".strip()
        # Only its message is kept: the rest of an S3 error repeats the request's signature.
        message = _MESSAGE.search(outcome.response or "")
        fault = SubmissionFault if code in _OF_ONE_FILE or outcome.status == 414 else Refusal
        raise fault(words, message[1] if message else None if code else outcome.response)


class NoReply(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
