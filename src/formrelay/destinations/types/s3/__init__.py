"""Amazon S3, and the stores that speak its protocol."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Annotated, ClassVar
from urllib.parse import quote, unquote, urlsplit

from formrelay.base.errors import BadContent
from formrelay.destinations import urls
from formrelay.destinations.files.file_type import FileSession, FileType
from formrelay.destinations.files.settings import FileSettings
from formrelay.destinations.files.transfer import Transfer, failed
from formrelay.destinations.interface import Message, Resources, StartingPoint
from formrelay.destinations.retries import RETRY_WITHOUT_END, Result
from formrelay.destinations.settings import SIGN_IN, AuthMethod, Secrets, Setting
from formrelay.destinations.types.s3.bucket import Bucket, NoReply
from formrelay.destinations.types.s3.signature import signed_headers

_PORTS = {"https": 443, "http": 80}
_BUCKET = re.compile(r"[a-z0-9][a-z0-9._-]{1,254}")
_REGION = re.compile(r"[A-Za-z0-9_-]{1,63}")


class S3Settings(FileSettings, frozen=True, kw_only=True):
    endpoint: Annotated[
        str | None,
        Setting(
            "Endpoint",
            "The address of a store that is not Amazon's, such as https://s3.example.org.",
            unit="url",
            if_blank="Amazon S3",
            in_copy=False,  # it is in the queue's name
        ),
    ] = None
    region: Annotated[str, Setting("Region", "The bucket's region.", in_copy=False)] = "us-east-1"


class S3Secrets(Secrets, frozen=True, kw_only=True):
    username: Annotated[str | None, Setting("Access key", "The access key's id.", SIGN_IN, visible=True)] = None
    password: Annotated[str | None, Setting("Secret key", "The secret of that access key.", SIGN_IN, of_host=True)] = (
        None
    )


class S3(FileType[S3Settings, S3Secrets]):
    name = "s3"
    title = "S3"
    summary = "Uploads the answers as files to a bucket of Amazon S3, or of a store like it."
    ports: ClassVar = {"s3": (443,)}
    schedule = RETRY_WITHOUT_END
    success = "a file to be uploaded and deleted again"
    auth_methods = (AuthMethod("password", "An access key and its secret", ("username", "password")),)
    starting_points = (
        StartingPoint(
            "s3",
            "An S3 bucket",
            "folder",
            {"url": "s3://my-bucket/forms", "mirror": True},
            "Give the bucket, its region and an access key. Other stores than Amazon's need an endpoint.",
        ),
    )
    settings_struct = S3Settings
    secrets_struct = S3Secrets

    def check(self, settings: S3Settings, secrets: S3Secrets) -> None:
        super().check(settings, secrets)
        url = urlsplit(settings.url)
        if not _BUCKET.fullmatch(url.netloc):
            raise BadContent(
                "url: write it like s3://bucket/prefix, with the bucket's name in lower case. "
                'The address of the store goes in "endpoint".'
            )
        if {".", ".."} & set(unquote(url.path).split("/")):
            raise BadContent('url: a prefix cannot have a part that is "." or "..".')
        if not _REGION.fullmatch(settings.region):
            raise BadContent("region: write it like eu-west-1.")
        _endpoint(settings)
        if not (secrets.username and secrets.password):
            raise BadContent("auth: give the access key as the username, and its secret as the password.")
        if len(secrets.username.split()) != 1:
            raise BadContent("auth.username: an access key has no spaces.")

    def host(self, url: str) -> str:
        return "s3://"  # the secret only signs requests, so it can go to another bucket, but not to another type

    def queue_name(self, settings: S3Settings) -> str:
        endpoint = _endpoint(settings)
        return self.queue_url(settings.url).rstrip("/") + (f"?endpoint={endpoint}" if endpoint else "")

    def dialled_urls(self, settings: S3Settings) -> Sequence[str]:
        return (self.address(settings),)

    def address(self, settings: S3Settings) -> str:
        """The URL of the bucket."""
        bucket, region = urlsplit(settings.url).netloc, settings.region.lower()
        if endpoint := _endpoint(settings):
            return f"{endpoint}/{bucket}"
        amazon = f"s3.{region}.amazonaws.com{'.cn' if region.startswith('cn-') else ''}"
        # Amazon's certificate covers only one more label.
        return f"https://{amazon}/{bucket}" if re.search(r"[._]", bucket) else f"https://{bucket}.{amazon}"

    def open_session(self, resources: Resources) -> "_Session":
        return _Session(resources, self)


def _endpoint(settings: S3Settings) -> str | None:
    """The endpoint in its normal spelling, with no slash at its end."""
    if not (text := (settings.endpoint or "").strip()):
        return None
    text = text if "://" in text else f"https://{text}"
    try:
        is_plain = urls.scheme_of(text) in _PORTS and urls.read_url(text).username is None
    except BadContent:
        is_plain = False
    if not is_plain or re.search(r"[?{}]", text):
        raise BadContent("endpoint: write it like https://s3.example.org:9000, with no query and no credentials.")
    url = urlsplit(urls.normal_url(text, _PORTS[urls.scheme_of(text)]))
    return f"{url.scheme}://{url.netloc}{quote(unquote(url.path)).rstrip('/')}"


class _Session(FileSession[S3Settings, S3Secrets]):
    async def attempt(self, message: Message[S3Settings, S3Secrets], transfer: Transfer) -> Result:
        settings, secrets = message.settings, message.secrets
        levels = filter(None, unquote(urlsplit(TYPE.folder_url(message)).path).split("/"))
        sign = partial(
            signed_headers,
            region=settings.region,
            access_key=(secrets.username or "").strip(),
            secret=(secrets.password or "").strip(),
        )
        url = "/".join([TYPE.address(settings), *map(quote, levels), ""])
        try:
            async with transfer.deadline(settings.timeout):
                await transfer.run(Bucket(self.resources.network.http, url, sign))
        except NoReply as silence:
            return Result.of("retry", silence.outcome)
        except Exception as error:
            return failed(error, settings.timeout)
        return Result("delivered")


TYPE = S3()
