"""The part of a type of destination that is the same for all that upload files."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.base.packed import pack
from formrelay.destinations.files.drop import Drop, lay_out_drop
from formrelay.destinations.files.folder_name import check_folder, folder_name, folder_template
from formrelay.destinations.files.mirror import MirrorChange, MirrorTest
from formrelay.destinations.files.settings import FileMessage, FileSettings
from formrelay.destinations.files.transfer import Content, Transfer
from formrelay.destinations.interface import DestinationType, Message, Preview, Resources, Session
from formrelay.destinations.retries import Result
from formrelay.destinations.settings import Secrets
from formrelay.destinations.templating import in_turn
from formrelay.destinations.urls import wire_url
from formrelay.net.outcomes import AttemptFailed
from formrelay.payloads.folder import FolderLayout, lay_out
from formrelay.payloads.templates import Template

_Settings = TypeVar("_Settings", bound=FileSettings)
_Secrets = TypeVar("_Secrets", bound=Secrets)


class FileType(DestinationType[_Settings, _Secrets]):
    def account(self, secrets: _Secrets) -> str | None:
        """The account's name, if the same URL leads to another folder for each account."""
        return None

    def place(self, settings: _Settings, secrets: _Secrets) -> str:
        """The same text for all settings that lead to one folder."""
        return repr((self.queue_name(settings).rstrip("/"), self.account(secrets)))

    def folder_url(self, message: Message[_Settings, _Secrets]) -> str:
        return wire_url(self.queue_url(message.settings.url), message.revision)

    def with_scheme(self, typed: str) -> str:
        return typed if not typed or "://" in typed else f"{next(iter(self.ports))}://{typed}"

    def check(self, settings: _Settings, secrets: _Secrets) -> None:
        if settings.url.partition("?")[2]:
            raise BadContent(
                f'url: an {self.title} URL names a folder and takes no query. Write a "?" in its name as %3F.'
            )
        check_folder(settings)
        settings.payload.check()

    def templates(self, settings: _Settings) -> Sequence[Template]:
        return [template] if (template := folder_template(settings)) else []

    def can_tell_late(self, settings: _Settings) -> bool:
        return not settings.mirror

    def copy_identity(self, settings: _Settings, secrets: _Secrets) -> tuple[Any, ...]:
        return *super().copy_identity(settings, secrets), self.account(secrets)

    def describe(self, settings: _Settings) -> str:
        return f"{'Mirror: ' if settings.mirror else ''}{settings.payload.describe()}"

    def preview(self, message: Message[_Settings, _Secrets], resources: Resources) -> Preview:
        url = self.folder_url(message).rstrip("/")
        if _is_removal(message):
            return Preview("REMOVE FROM", url, {}, b"Only what formrelay put there for this submission.")
        layout = _lay_out(message, resources.limits)
        beside = (
            {"Files beside it": ", ".join(name.rpartition("/")[2] for name in layout.files)} if layout.files else {}
        )
        return Preview(
            "UPLOAD", f"{url}/{layout.payload_name}", beside, b"".join(layout.payload), message.settings.format
        )


class FileSession(Session[_Settings, _Secrets]):
    def __init__(self, resources: Resources, own: FileType[_Settings, _Secrets]) -> None:
        super().__init__(resources)
        self._type = own

    @abstractmethod
    async def attempt(self, message: Message[_Settings, _Secrets], transfer: Transfer) -> Result:
        """Open the message's folder, and run the transfer in it."""

    async def send(self, messages: Sequence[Message[_Settings, _Secrets]]) -> list[Result]:
        return [await self._send_one(message) for message in messages]

    async def _send_one(self, message: Message[_Settings, _Secrets]) -> Result:
        transfer = await self._transfer(message)
        result = await self.attempt(message, transfer)
        await transfer.conclude(delivered=result.verdict == "delivered")
        if message.event == "deleted" and result.verdict == "delivered" and not message.settings.mirror:
            try:  # it may have been a mirror once, whose noted paths can hold answers
                await self.resources.memory.erase(message.destination_id, message.revision.respondent_id)
            except AttemptFailed as error:
                return Result("retry", error=str(error))
        return result

    async def _transfer(self, message: Message[_Settings, _Secrets]) -> Transfer:
        files = {} if _is_removal(message) else await self._contents(message)
        if not message.settings.mirror:
            return Drop(files, test=message.test)
        if message.test:
            return MirrorTest(f"formrelay-{message.id}.test/submission.test", [*files.values()][-1])
        return MirrorChange(message, files, self._type.place(message.settings, message.secrets), self.resources.memory)

    async def _contents(self, message: FileMessage) -> dict[str, Content]:
        """What to upload, by path. The payload is last, so that whoever reads it finds the files that it names."""
        lay_out_files = partial(_lay_out, message, self.resources.limits)
        layout = await in_turn(message.owner_id, message.destination_id, lay_out_files)
        digest = hashlib.sha256()

        def hashed() -> Iterator[bytes]:
            for piece in layout.payload:
                digest.update(piece)
                yield piece

        payload = await pack(hashed())
        files = {
            path: Content(partial(self.resources.read_file, file["id"]), file["size"] or 0, file["digest"])
            for path, file in layout.files.items()
        }
        return files | {layout.payload_name: Content(payload.__aiter__, len(payload), digest.hexdigest())}


def _is_removal(message: FileMessage) -> bool:
    return message.settings.mirror and message.event == "deleted"


def _lay_out(message: FileMessage, limits: Limits) -> FolderLayout:
    """The files of a message, by their paths from the destination's folder."""
    if not message.settings.mirror:
        return lay_out_drop(message, limits)
    layout = lay_out(message.revision, message.event, message.settings.payload, message.links, limits)
    folder = folder_name(message)
    files = {f"{folder}/{name}": file for name, file in layout.files.items()}
    return FolderLayout(files, f"{folder}/{layout.payload_name}", layout.payload)
