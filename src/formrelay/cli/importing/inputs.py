"""Detects a file's format, and reads its records one by one, for `submit` and `preview`."""

import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from msgspec import Struct, field

from formrelay.base import exact_json
from formrelay.base.errors import BadContent, FormrelayError
from formrelay.base.limits import Limits
from formrelay.formats.form_file import is_form_document, is_xlsform, refuse_wrapped_document
from formrelay.formats.kobo import Page, is_page, is_record, kobo_identity, read_page
from formrelay.formats.spreadsheets.delimited import marked_encoding
from formrelay.formats.spreadsheets.submissions import is_spreadsheet, read_spreadsheet
from formrelay.formats.xforms.instance import is_blank_form, parse_instance
from formrelay.formats.xforms.matching import values_in
from formrelay.formats.xforms.xml_input import parse_xml
from formrelay.forms.model import Form
from formrelay.forms.submission import Submission

Kind = Literal["submission", "instance", "kobo", "surveyjs"]  # the first is formrelay's own JSON

_SNIFFED_BYTES = 4096
_LONGEST_FILE_NAME = 255
_AUDIT_LOG = "meta/audit"
_FORM_PARTS = frozenset({"questions", "pages", "elements", "content"})  # a result may have answers of these names


class Entry(Struct, frozen=True):
    """One record, as the API takes it."""

    place: str  # "visits.csv, row 4"
    kind: Kind
    body: bytes
    files: tuple[Path, ...] = ()  # those beside it that it names
    instance_id: str | None = None
    deprecated_id: str | None = None
    form_key: str | None = None  # of the form that it says it is for
    is_row: bool = False


class Unreadable(Struct, frozen=True):
    """A line of JSON Lines that is not valid JSON. The lines after it are still read."""

    place: str
    detail: str


class NoRecords(BadContent):
    """Raised for a file that holds a form instead of records."""


class SavedPages(Struct):
    """The totals of all saved pages of Kobo records that were read, to notice a missing page."""

    ids: set[str | None] = field(default_factory=set)
    count: int = 0  # of the records that Kobo has

    def add(self, page: Page) -> None:
        self.ids.update(kobo_identity(record).key for record in page.records if isinstance(record, dict))
        self.count = max(self.count, page.count or 0)


class InputReader(Struct, frozen=True):
    form: Form
    limits: Limits
    source: str | None = None  # "kobo" or "surveyjs", where the content is not to decide
    encoding: str | None = None
    date_order: str | None = None
    decimal_mark: str | None = None
    saved_pages: SavedPages = field(default_factory=SavedPages)

    def read(self, path: Path) -> Iterator[Entry | Unreadable]:
        """Yields a file's records, and raises if the whole file is unusable.

        A table may raise only at its end, so read all of it before sending anything.
        """
        with path.open("rb") as opened:
            file = opened if opened.seekable() else io.BytesIO(opened.read())
            start = file.read(_SNIFFED_BYTES)
            file.seek(0)
            encoding = marked_encoding(start) or "utf-8"
            refuse_wrapped_document(start)
            if is_spreadsheet(start):
                yield from self._table(path, file.read())
            elif start.decode(encoding, "ignore").lstrip("\0 \t\r\n").startswith("<"):
                yield self._instance(path, file.read())
            else:
                try:
                    with io.TextIOWrapper(file, encoding, newline="") as text:
                        yield from self._json(path, text)
                except UnicodeError:
                    raise BadContent("The JSON is not UTF-8 text. Save it as UTF-8.") from None

    def _table(self, path: Path, data: bytes) -> Iterator[Entry]:
        if is_xlsform(data, self.limits):
            raise NoRecords("This is an XLSForm, not answers. Publish it with: formrelay form add")
        rows = partial(
            read_spreadsheet, encoding=self.encoding, date_order=self.date_order, decimal_mark=self.decimal_mark
        )
        for number, submission in rows(data, self.form, limits=self.limits):
            yield Entry(f"{path}, row {number}", "submission", exact_json.encode(submission), is_row=True)

    def _instance(self, path: Path, data: bytes) -> Entry:
        if is_blank_form(root := parse_xml(data, self.limits)):
            raise NoRecords("This is a blank XForm, not answers. Publish it with: formrelay form add")
        instance = parse_instance(data, self.limits)
        names = [node.text for node in values_in(instance.nodes) if self._may_be_file(node.path)]
        files = _beside(path, [*names, instance.text_at(_AUDIT_LOG) or ""])
        form_key = root.get("id", "").strip() or None
        return Entry(str(path), "instance", data, files, instance.instance_id, instance.deprecated_id, form_key)

    def _may_be_file(self, path: str) -> bool:
        """Whether a name may refer to a file. A text answer that equals a file's name must not send that file."""
        question = self.form.by_key.get(path) or self.form.by_key.get(path.rpartition("/")[2])
        return question is None or question.type == "FILE_UPLOAD"

    def _json(self, path: Path, text: io.TextIOWrapper) -> Iterator[Entry | Unreadable]:
        if not self._is_json_lines(text):
            whole = text.read()
            if not whole.strip():
                raise BadContent("The file is empty.")
            yield from self._document(path, str(path), whole)
            return
        for number, line in enumerate(text, 1):
            place = f"{path}, line {number}"
            try:
                if line.strip():
                    yield from self._document(path, place, line.strip().lstrip("\ufeff"))
            except FormrelayError as error:
                yield Unreadable(place, str(error).replace(" at line 1, column", " at column"))

    def _is_json_lines(self, text: io.TextIOWrapper) -> bool:
        """Whether the content is JSON Lines rather than one JSON document.

        In one document, a second line cannot start with a brace unless the first left a list or a member open.
        """
        lines = filter(None, map(str.strip, iter(text.readline, "")))
        first, second = next(lines, ""), next(lines, "")
        text.seek(0)
        return first.startswith("{") and second.startswith("{") and not first.endswith(("[", ":", ","))

    def _document(self, path: Path, place: str, text: str) -> Iterator[Entry]:
        document = exact_json.decode(text, self.limits)
        if self.source != "surveyjs" and is_page(document) and "results" not in self.form.by_key:
            page = read_page(document)
            self.saved_pages.add(page)
            document = page.records
        if isinstance(document, list):
            for number, item in enumerate(document, 1):
                yield self._record(path, f"{place}, record {number}", item, exact_json.encode(item))
        elif is_form_document(document) and not document.keys() & self.form.by_key.keys() & _FORM_PARTS:
            raise NoRecords("This is a form, not answers. Publish it with: formrelay form add")
        else:
            yield self._record(path, place, document, text.encode())

    def _record(self, path: Path, place: str, document: Any, body: bytes) -> Entry:
        kind = self._kind(document)
        if kind == "kobo" and isinstance(document, dict):
            identity = kobo_identity(document)
            return Entry(place, kind, body, (), identity.instance_id, identity.deprecated_id)
        if kind == "submission" and isinstance(document, dict):
            return Entry(place, kind, body, _beside(path, list(self._file_names(document.get("answers")))))
        return Entry(place, kind, body)

    def _kind(self, document: Any) -> Kind:
        if self.source:
            return "kobo" if self.source == "kobo" else "surveyjs"
        if is_record(document):
            return "kobo"
        if self.form.source not in ("kobo", "surveyjs") or not isinstance(document, dict):
            return "submission"
        own = "answers" in document and document.keys() <= set(Submission.__struct_fields__)
        if own and "answers" not in self.form.by_key:
            return "submission"
        return "kobo" if self.form.source == "kobo" else "surveyjs"

    def _file_names(self, answers: Any) -> Iterator[str]:
        for key, value in answers.items() if isinstance(answers, dict) else ():
            question = self.form.by_key.get(key)
            for item in value if isinstance(value, list) else [value]:
                if question and question.type == "FILE_UPLOAD" and isinstance(item, str):
                    yield item
                elif question and question.type == "REPEAT":
                    yield from self._file_names(item)


def _beside(path: Path, names: list[str]) -> tuple[Path, ...]:
    """Finds the named files beside a record. Folders in a name are ignored, so a record can reach no other folder."""
    bare = dict.fromkeys(PureWindowsPath(name.strip()).name for name in names if "." in name.strip()[1:])
    found = (path.parent / name for name in bare if len(name.encode()) <= _LONGEST_FILE_NAME and "\0" not in name)
    return tuple(file for file in found if file != path and file.is_file())
