"""Detects a file's format, and reads its records one by one, for `submit` and `preview`."""

import hashlib
import io
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from formrelay.base import exact_json
from formrelay.base.errors import BadContent, FormrelayError, quoted
from formrelay.base.limits import Limits
from formrelay.cli.importing.exports import MEDIA_FOLDER, FurtherFiles, files_named, is_archive, unpack
from formrelay.formats.form_file import is_form_document, is_xlsform, refuse_wrapped_document
from formrelay.formats.kobo import Page, is_page, is_record, kobo_identity, read_page
from formrelay.formats.spreadsheets.delimited import marked_encoding
from formrelay.formats.spreadsheets.source import start_of
from formrelay.formats.spreadsheets.submissions import Findings, is_spreadsheet, read_spreadsheet
from formrelay.formats.spreadsheets.workbook import ZIP_SIGNATURE, is_workbook
from formrelay.formats.xforms.instance import is_blank_form, parse_instance
from formrelay.formats.xforms.matching import values_in
from formrelay.formats.xforms.xml_input import parse_xml
from formrelay.forms.model import Form
from formrelay.forms.submission import Submission

Kind = Literal["submission", "row", "instance", "kobo", "surveyjs"]  # the first is formrelay's own JSON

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
    key: str | None = None
    origin: str | None = None  # what identifies a record that has neither a key nor an instance id
    number: int = 0  # in the import
    relatives: tuple["Entry", ...] = ()  # earlier records that decide what a dry run makes of this one


class _PlainLine(Struct, forbid_unknown_fields=True):
    """The members of a `Submission`. A line with any other is read in the ordinary way."""

    answers: Raw
    key: str | None = None
    completed: Any = None
    submitted_at: Any = None
    by: Any = None
    form_version: Any = None


_plain_line = msgspec.json.Decoder(_PlainLine)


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


class InputReader:
    """Reads the files of one import. Unpacked files last until it is closed."""

    def __init__(
        self,
        form: Form,
        limits: Limits,
        source: str | None = None,
        encoding: str | None = None,
        date_order: str | None = None,
        decimal_mark: str | None = None,
    ) -> None:
        """`source` is "kobo" or "surveyjs", where the content is not to decide."""
        self.form = form
        self.limits = limits
        self.source = source
        self._takes_files = any(question.type == "FILE_UPLOAD" for question in form.reading_order)
        self._table_options = {"encoding": encoding, "date_order": date_order, "decimal_mark": decimal_mark}
        self._scratch = tempfile.TemporaryDirectory(prefix="formrelay-")
        self._equal_files: defaultdict[str, dict[Path, int]] = defaultdict(dict)
        self.further_files = FurtherFiles(encoding, limits)
        self.saved_pages = SavedPages()
        self.findings: dict[Path, Findings] = {}

    def close(self) -> None:
        self._scratch.cleanup()

    def read(self, path: Path) -> Iterator[Entry | Unreadable]:
        """Yields a file's records, and raises if the whole file is unusable.

        A table may raise only at its end, so read all of it before sending anything.
        """
        content = path
        if not path.is_file():  # a pipe can be read only once
            with path.open("rb") as pipe, tempfile.NamedTemporaryFile(dir=self._scratch.name, delete=False) as copy:
                shutil.copyfileobj(pipe, copy)
            content = Path(copy.name)
        digest = ""
        for entry in self._entries(path, content):
            if isinstance(entry, Entry) and not (entry.key or entry.instance_id or entry.origin):
                digest = digest or _digest(content)
                yield replace(entry, origin=self._origin(path, digest, entry))
            else:
                yield entry

    def _origin(self, path: Path, digest: str, entry: Entry) -> str:
        """The file's digest, and the record's place in it. Equal files of one response each are all kept."""
        place = entry.place.removeprefix(str(path))
        digests = " ".join([digest, *map(_digest, entry.files)])
        if not place:
            equal = self._equal_files[digests]
            place = f", file {equal.setdefault(path.resolve(), len(equal) + 1)}"
        return hashlib.sha256(digests.encode()).hexdigest() + place

    def _entries(self, path: Path, content: Path) -> Iterator[Entry | Unreadable]:
        start = start_of(content)
        encoding = marked_encoding(start) or "utf-8"
        refuse_wrapped_document(start)
        if start.startswith(ZIP_SIGNATURE) and is_archive(content):
            yield from self._archive(path, content)
        elif is_spreadsheet(start):
            may_be_form = is_workbook(start) and content.stat().st_size <= self.limits.file_bytes
            if may_be_form and is_xlsform(content.read_bytes(), self.limits):
                raise NoRecords("This is an XLSForm, not answers. Publish it with: formrelay form add")
            yield from self._table(path, content, self.further_files.of(content))
        elif start.decode(encoding, "ignore").lstrip("\0 \t\r\n").startswith("<"):
            yield self._instance(path, content.read_bytes())
        else:
            try:
                with content.open(encoding=encoding, newline="") as text:
                    yield from self._json(path, text)
            except UnicodeError:
                raise BadContent("The JSON is not UTF-8 text. Save it as UTF-8.") from None

    def _archive(self, path: Path, content: Path) -> Iterator[Entry]:
        files = unpack(content, Path(self._scratch.name))
        tables = [file for file in files if file.suffix.lower() == ".csv" and not file.name.endswith(" - audit.csv")]
        further = [file for file in tables if self.further_files.holds_entries(file)]
        mains = [file for file in tables if file not in further]
        if len(mains) != 1:
            raise BadContent(f"The zip file has {len(mains)} tables of submissions. Unpack it, and submit the folder.")
        digest = _digest(mains[0])  # the same whether or not the export was unpacked first
        for entry in self._table(path, mains[0], further):
            yield entry if entry.key or entry.origin else replace(entry, origin=self._origin(path, digest, entry))
        for file in (file for file in files if file not in tables):
            self.findings[path].notes[f"File {quoted(file.name)} was not read, because it is no table of answers."] = (
                None
            )

    def _table(self, path: Path, content: Path, further: list[Path]) -> Iterator[Entry]:
        findings = self.findings[path] = Findings()
        media = [content.parent / MEDIA_FOLDER]
        for number, submission, origin in read_spreadsheet(
            content,
            self.form,
            limits=self.limits,
            further={file.name: file for file in further},
            findings=findings,
            **self._table_options,
        ):
            files = tuple(files_named(media, self._file_names(submission["answers"])))
            body = exact_json.encode(submission)
            yield Entry(f"{path}, row {number}", "row", body, files, key=submission.get("key"), origin=origin)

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
                if entry := self._plain_submission(place, line):
                    yield entry
                elif line.strip():
                    yield from self._document(path, place, line.strip().lstrip("\ufeff"))
            except FormrelayError as error:
                yield Unreadable(place, str(error).replace(" at line 1, column", " at column"))

    def _plain_submission(self, place: str, line: str) -> Entry | None:
        """A short cut for a line in formrelay's own JSON that can name no file. The server reads its answers."""
        if self.source or self._takes_files or "answers" in self.form.by_key:
            return None
        try:
            key = _plain_line.decode(line).key
        except (msgspec.DecodeError, RecursionError):
            return None
        return Entry(place, "submission", line.strip().encode(), key=key if key and key.strip() else None)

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
            return Entry(place, kind, body, (), identity.instance_id, identity.deprecated_id, key=identity.key)
        if kind == "submission" and isinstance(document, dict):
            files, key = _beside(path, list(self._file_names(document.get("answers")))), document.get("key")
            return Entry(place, kind, body, files, key=str(key) if isinstance(key, str) and key.strip() else None)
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
        for key, value in answers.items() if self._takes_files and isinstance(answers, dict) else ():
            question = self.form.by_key.get(key)
            for item in value if isinstance(value, list) else [value]:
                if question and question.type == "FILE_UPLOAD" and isinstance(item, str):
                    yield item
                elif question and question.type == "FILE_UPLOAD" and isinstance(item, dict) and item.keys() == {"name"}:
                    yield str(item["name"])
                elif question and question.type == "REPEAT":
                    yield from self._file_names(item)


def _beside(path: Path, names: list[str]) -> tuple[Path, ...]:
    return tuple(file for file in files_named([path.parent], names) if file != path) if names else ()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
