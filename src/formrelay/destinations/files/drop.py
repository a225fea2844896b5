"""One file for each event, named after its revision."""

import re
from collections.abc import Mapping

from msgspec import Struct

from formrelay.base.limits import Limits
from formrelay.destinations.files.settings import FileMessage
from formrelay.destinations.files.transfer import Content, Folder, Transfer
from formrelay.forms.answers import File, files_in
from formrelay.forms.selection import select
from formrelay.payloads.folder import FolderLayout
from formrelay.payloads.links import Links
from formrelay.payloads.sender import payload_pieces

_UNSAFE_IN_NAME = re.compile(r"[^A-Za-z0-9._-]+")
_LONGEST_NAME = 80


class Drop(Transfer):
    """Uploads files in their order. A test removes them again."""

    def __init__(self, files: Mapping[str, Content], *, test: bool = False) -> None:
        super().__init__(files)
        self._files = files
        self._test = test

    async def run(self, folder: Folder) -> None:
        for name, content in self._files.items():
            await self._upload(folder, name, content)
            if self._test:
                await folder.remove_test_file(name)


def lay_out_drop(message: FileMessage, limits: Limits) -> FolderLayout:
    revision, settings = message.revision, message.settings
    stem = f"{revision.form_id}-{revision.respondent_id}-r{revision.number}"
    files = _attachments(message, stem)
    links = _AttachedLinks(message.links, {file["id"]: name for name, file in files.items()})
    name = f"{stem}{'-deleted' if message.event == 'deleted' else ''}.{'test' if message.test else settings.format}"
    return FolderLayout(files, name, payload_pieces(revision, message.event, settings.payload, links, limits))


def _attachments(message: FileMessage, stem: str) -> dict[str, File]:
    """The files to upload, by name. Names are numbered, since two files of a submission may have the same."""
    if not message.settings.attach_files or message.event == "deleted" or message.test:
        return {}
    revision = select(message.revision, message.settings.only)
    held = {file["id"]: file for file in files_in(revision.form, revision.answers) if "id" in file}
    return {
        f"{stem}-{number}-{_UNSAFE_IN_NAME.sub('_', file['name'])[-_LONGEST_NAME:]}": file
        for number, file in enumerate(held.values(), 1)
    }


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
