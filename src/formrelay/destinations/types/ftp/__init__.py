"""FTP and FTPS: one uploaded file for each event. `client` and `connection` speak the protocol."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar

from msgspec import Struct

from formrelay.base.errors import BadContent
from formrelay.base.packed import pack
from formrelay.destinations.interface import DestinationType, Message, Preview, Resources, Session
from formrelay.destinations.retries import RETRY_FOR_A_DAY, Result
from formrelay.destinations.settings import PASSWORD, PasswordSecrets, PayloadSettings, Setting
from formrelay.destinations.types.ftp.client import PORT, FtpClient, FtpFile, FtpRequest
from formrelay.destinations.urls import wire_url
from formrelay.forms.answers import files_in
from formrelay.forms.selection import select
from formrelay.net.outcomes import Outcome
from formrelay.payloads.links import Links
from formrelay.payloads.sender import payload_pieces

_UNSAFE_IN_NAME = re.compile(r"[^A-Za-z0-9._-]+")
_LONGEST_NAME = 80


class FtpSettings(PayloadSettings, frozen=True, kw_only=True):
    attach_files: Annotated[bool, Setting("Attach files", "Upload the submission's files too.", "Files")] = False
    rename: Annotated[
        bool,
        Setting(
            "Rename after uploading",
            "Upload under a hidden name, then rename. Turn it off for an account that may only upload.",
            "Files",
            in_copy=False,
        ),
    ] = True


_Message = Message[FtpSettings, PasswordSecrets]


class Ftp(DestinationType[FtpSettings, PasswordSecrets]):
    name = "ftp"
    title = "FTP"
    summary = "Uploads the answers as a file."
    ports: ClassVar = {"ftps": (PORT,), "ftp": (PORT,)}
    schedule = RETRY_FOR_A_DAY
    success = "a 2xx reply"
    auth_methods = (PASSWORD,)
    also_accepts = ("headers",)
    settings_struct = FtpSettings
    secrets_struct = PasswordSecrets

    def check(self, settings: FtpSettings, secrets: PasswordSecrets) -> None:
        if settings.url.partition("?")[2]:
            raise BadContent('url: an FTP URL names a folder and takes no query. Write a "?" in its name as %3F.')
        settings.payload.check()

    def copy_identity(self, settings: FtpSettings, secrets: PasswordSecrets) -> tuple[Any, ...]:
        return *super().copy_identity(settings, secrets), secrets.username  # each account has its own folder

    def describe(self, settings: FtpSettings) -> str:
        return settings.payload.describe()

    def preview(self, message: _Message, resources: Resources) -> Preview:
        body = b"".join(_payload(message, _attachment_names(message), resources))
        return Preview("UPLOAD", f"{_folder(message).rstrip('/')}/{_name(message)}", {}, body, message.settings.format)

    def open_session(self, resources: Resources) -> "_Session":
        return _Session(resources)


class _Session(Session[FtpSettings, PasswordSecrets]):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._client = FtpClient(resources.network.dialer)

    async def send(self, messages: Sequence[_Message]) -> list[Result]:
        requests = [await _request(message, self.resources) for message in messages]
        return [_result(await self._client.send(request)) for request in requests]

    async def close(self) -> None:
        self._client.close()


def _result(outcome: Outcome) -> Result:
    if outcome.status is None:
        return Result.of("permanent" if outcome.forbidden else "retry", outcome)
    return Result.of("delivered" if outcome.status < 300 else "retry" if outcome.status < 500 else "permanent", outcome)


async def _request(message: _Message, resources: Resources) -> FtpRequest:
    settings, names = message.settings, await asyncio.to_thread(_attachment_names, message)
    body = await pack(_payload(message, names, resources))
    files = [FtpFile(name, partial(resources.read_file, file_id)) for file_id, name in names.items()]
    return FtpRequest(
        _folder(message),
        message.secrets.username,
        message.secrets.password,
        [*files, FtpFile(_name(message), body.__aiter__)],
        settings.timeout,
        rename=settings.rename,
        remove=message.test,
        make_folder="{" in settings.url,
    )


def _folder(message: _Message) -> str:
    return wire_url(TYPE.queue_url(message.settings.url), message.revision)


def _stem(message: _Message) -> str:
    return f"{message.revision.form_id}-{message.revision.respondent_id}-r{message.revision.number}"


def _name(message: _Message) -> str:
    suffix = "test" if message.test else message.settings.format
    return f"{_stem(message)}{'-deleted' if message.event == 'deleted' else ''}.{suffix}"


def _attachment_names(message: _Message) -> dict[str, str]:
    """The name of each file to upload, by its id. Names are numbered, since two respondents' names may be the same."""
    if not message.settings.attach_files or message.event == "deleted" or message.test:
        return {}
    revision = select(message.revision, message.settings.only)
    held = {file["id"]: file["name"] for file in files_in(revision.form, revision.answers) if "id" in file}
    return {
        file_id: f"{_stem(message)}-{number}-{_UNSAFE_IN_NAME.sub('_', name)[-_LONGEST_NAME:]}"
        for number, (file_id, name) in enumerate(held.items(), 1)
    }


def _payload(message: _Message, names: dict[str, str], resources: Resources) -> Iterator[bytes]:
    links = _AttachedLinks(message.links, names)
    return payload_pieces(message.revision, message.event, message.settings.payload, links, resources.limits)


class _AttachedLinks(Struct, frozen=True):
    """Links in which an attached file's value is its name beside the payload."""

    signed: Links
    names: dict[str, str]

    def file(self, file_id: str) -> str:
        return self.names.get(file_id) or self.signed.file(file_id)

    def report(self) -> str:
        return self.signed.report()

    def report_pdf(self) -> str:
        return self.signed.report_pdf()


TYPE = Ftp()
