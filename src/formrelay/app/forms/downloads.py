"""Gives back the files that a version of a form was published from."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from formrelay.app.access import Caller, find_form
from formrelay.base import exact_json
from formrelay.base.errors import NotFound, quoted, suggestion
from formrelay.formats.form_file import first_character
from formrelay.formats.spreadsheets.workbook import XLS_SIGNATURE, ZIP_SIGNATURE
from formrelay.forms.definition import write_question
from formrelay.forms.label import show_label
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import forms
from formrelay.store.queries.forms import MediaFile, Version


class Download(NamedTuple):
    content: AsyncIterator[bytes]
    name: str
    type: str | None
    size: int


class FormDownloads:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def get(self, caller: Caller, form_name: str, version: int, medium: str | None) -> Download:
        """A version's form file, or one of its media."""
        return await (
            self._medium(caller, form_name, version, medium) if medium else self._file(caller, form_name, version)
        )

    async def _file(self, caller: Caller, form_name: str, version: int) -> Download:
        """The uploaded file. A version that was stored without it gives its XForm, or else formrelay's own JSON."""

        def read(tx: Transaction) -> tuple[str, bytes]:
            stored = find_form(tx, caller, form_name)
            _version(tx, stored.id, version)
            name, content = forms.original_file(tx, stored.id, version)
            content = content or forms.xform(tx, stored.id, version) or _as_json(tx, stored.id, version)
            return name or f"{stored.key}-v{version}.{_extension(content)}", content

        name, content = await self._store.database.read(read, slow=True)

        async def whole() -> AsyncIterator[bytes]:
            yield content

        return Download(whole(), name, None, len(content))

    async def _medium(self, caller: Caller, form_name: str, version: int, name: str) -> Download:
        def read(tx: Transaction) -> dict[str, MediaFile]:
            return {each.name: each for each in _version(tx, find_form(tx, caller, form_name).id, version).media}

        media = await self._store.database.read(read)
        if name not in media:
            raise NotFound(f"Version {version} has no media file {quoted(name)}.{suggestion(name, media)}")
        return Download(self._store.files.read(media[name].id), name, media[name].type, media[name].size)


def _version(tx: Transaction, form_id: int, number: int) -> Version:
    for version in forms.history(tx, form_id):
        if version.version == number:
            return version
    raise NotFound(f"The form has no version {number}.")


def _as_json(tx: Transaction, form_id: int, version: int) -> bytes:
    form = forms.definition(tx, form_id, version)
    questions = [write_question(question) for question in form.questions]
    return exact_json.encode({"key": form.key, "name": form.name, "label": show_label(form), "questions": questions})


def _extension(content: bytes) -> str:
    if content.startswith((ZIP_SIGNATURE, XLS_SIGNATURE)):
        return "xlsx" if content.startswith(ZIP_SIGNATURE) else "xls"
    return "xml" if first_character(content) == b"<" else "json"
