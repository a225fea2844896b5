"""Reads a spreadsheet, or a tool's export with its further sheets and files, as one submission for each row."""

import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from formrelay.base import exact_json
from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.cells import CellReader
from formrelay.formats.spreadsheets.dialects import DIALECTS, FORMRELAY, PLAIN, dialect_of, respelled
from formrelay.formats.spreadsheets.export import as_before_export
from formrelay.formats.spreadsheets.headings import Headings
from formrelay.formats.spreadsheets.layout import Finder
from formrelay.formats.spreadsheets.own_export import OwnExport, is_own_heading
from formrelay.formats.spreadsheets.repeats import Entries, repeat_in
from formrelay.formats.spreadsheets.rows import Findings, RowReader
from formrelay.formats.spreadsheets.source import Source
from formrelay.formats.spreadsheets.table import SURE, Recognise, Table, is_spreadsheet, main_table, open_tables
from formrelay.forms.answers import LookedUp
from formrelay.forms.checking import AnswerChecker
from formrelay.forms.model import Form, Question
from formrelay.forms.submission import read_submission

__all__ = ["Findings", "SubmissionRow", "holds_entries", "is_spreadsheet", "read_spreadsheet"]

_TO_THE_SECOND = re.compile(r"[0-9]:[0-9]{2}:[0-9]{2}")


class SubmissionRow(NamedTuple):
    number: int
    submission: dict[str, Any]
    origin: str | None = None  # identifies a row with no key in later exports too


def read_spreadsheet(
    source: Source,
    form: Form,
    *,
    encoding: str | None,
    date_order: str | None,
    decimal_mark: str | None,
    limits: Limits,
    further: Mapping[str, Source] | None = None,
    findings: Findings | None = None,
) -> Iterator[SubmissionRow]:
    """Each row as a submission. A later row can cast doubt on an earlier one, so read all before sending any.

    `further` has the other files of the export, by name. A table that reads to its end can be stored, but for the ids
    of lookups, which only the data model can tell.
    """
    findings, recognise = findings or Findings(), _recogniser(form)
    tables = open_tables(source, recognise, encoding, limits)
    headings = [[each.lower() for each in table.headings] for table in tables]
    has_own_entries = len(tables) > 1 and any({"_id", "_path", "_parent"} <= set(each) for each in headings)
    if has_own_entries or any(map(FORMRELAY.recognises, headings)):
        cell_reader = CellReader(date_order, decimal_mark, FORMRELAY)
        export = OwnExport(open_tables(source, is_own_heading, encoding, limits), form, cell_reader, limits, findings)
        yield from _own_rows(export, form, limits)
        return
    for name, content in (further or {}).items():
        tables += [
            table._replace(name=name, kind="File") for table in open_tables(content, recognise, encoding, limits)
        ]
    tables = [table._replace(headings=respelled(table.headings)) for table in tables]
    main, entry_tables = _sort_out(tables, form, findings)
    dialect = dialect_of((entry_tables or [main])[0].headings)

    def reader(table: Table, level: Form | Question) -> RowReader:
        return RowReader(table, level, dialect, CellReader(date_order, decimal_mark, dialect), findings)

    rows = reader(as_before_export(main), form)
    _check_headings(rows, form, bool(entry_tables))
    with closing(sqlite3.connect("")) as index:
        entries, seen = Entries(index, form, limits), _Seen(index)
        entries.load(entry_tables, dialect, reader)
        has_ids = set(dialect.row_id) <= rows.layout.own.keys()
        has_keys = any(use.target.path == ("key",) for use in rows.layout.uses.values())
        for count, (number, cells) in enumerate(rows.rows(), 1):
            submission = rows.read(number, cells) | rows.envelope(number, cells)
            row_id = rows.own(cells, dialect.row_id) if has_ids else [str(count)]
            entries.add_to(submission["answers"], dialect, row_id, submission.get("key") or str(number))
            _check(main.place(number), submission, form, limits)
            if has_keys or "key" in submission:
                _check_key(main, number, submission, seen)
            yield SubmissionRow(number, submission, None if "key" in submission else _origin(rows, cells, seen))
        entries.check_all_taken()
    if entry_tables and not has_ids:
        numbered = f"There is no column {quoted(dialect.row_id[0])}, so entries were matched with rows by their order."
        findings.notes[numbered] = None
    if dialect.parent_id and not entry_tables and any(question.type == "REPEAT" for question in form.questions):
        findings.notes[f"This export of {dialect.name} has no sheet or file with the entries of repeats."] = None


def _own_rows(export: OwnExport, form: Form, limits: Limits) -> Iterator[SubmissionRow]:
    for place, number, submission in export.submissions():
        _check(place, submission, form, limits)
        has_origin = "submission_id" in submission and "key" not in submission
        yield SubmissionRow(number, submission, f"formrelay {submission['submission_id']}" if has_origin else None)


def holds_entries(source: Source, encoding: str | None, limits: Limits) -> bool:
    """Whether a file is one of an export's further files, which hold the entries of a repeat."""
    try:
        tables = open_tables(source, lambda cell: SURE * _is_a_tools(cell), encoding, limits)
    except BadContent:
        return False
    return all(map(_has_entries, tables))


def _has_entries(table: Table) -> bool:
    return dialect_of(table.headings).holds_entries(table.headings)


def _is_a_tools(heading: str) -> bool:
    return any(heading in dialect.used for dialect in DIALECTS)


def _recogniser(form: Form) -> Recognise:
    headings, finder = Headings(form), Finder(form)

    def recognise(cell: str) -> int:
        return SURE if headings.recognises(cell) or finder.exact(cell) else _is_a_tools(cell)

    return recognise


def _sort_out(tables: Sequence[Table], form: Form, findings: Findings) -> tuple[Table, list[Table]]:
    """The table of submissions, and those of entries. Every other table is refused or named in `findings`."""
    entry_tables = [table for table in tables if _has_entries(table)]
    others = [table for table in tables if not _has_entries(table)]
    if all(table.hidden for table in others) and entry_tables:
        raise BadContent(
            "This holds only the entries of a repeat. Submit it together with the export's main table, in one folder."
        )
    main = main_table([table for table in others if table.kind != "File"])
    for table in (table for table in others if table is not main):
        if not table.hidden and (repeat := repeat_in(table, form, PLAIN)):
            raise BadContent(
                f"{table.kind} {quoted(table.name)} looks like entries of the repeat {quoted(repeat.key)}, but does "
                'not say which row each belongs to. Give the rows a column "_index", and the entries "_parent_index".'
            )
        cause = "it is hidden" if table.hidden else "it is neither the table of submissions nor linked to it"
        findings.notes[f"{table.kind} {quoted(table.name)} was not read, because {cause}."] = None
    return main, entry_tables


def _check_headings(rows: RowReader, form: Form, has_entries: bool) -> None:
    if not rows.layout.has_answers and not has_entries:
        unknown = next((rows.table.headings[at] for at in rows.layout.undeclared), "")
        raise BadContent(
            f"{rows.table.place(rows.table.header_row)}: no heading is a question of the form {quoted(form.key)}. "
            f"Put a row of question keys above the answers.{rows.layout.advice(unknown)}"
        )


def _any_object(question: Question, wanted: str) -> LookedUp:
    return LookedUp(id=wanted, name=wanted, values={})


def _check(place: str, document: dict[str, Any], form: Form, limits: Limits) -> None:
    """Check a whole row by the server's rules, for faults that no single cell shows, such as a wrong total."""
    limits.check("answers_bytes", len(exact_json.encode(document["answers"])), place)
    try:
        submission = read_submission(document, is_row=True)
        AnswerChecker(form, _any_object, is_row=True).check(submission.answers, completed=submission.completed)
    except BadContent as error:
        raise BadContent(f"{place}: {str(error).removeprefix('answers.')}") from None


class _Seen:
    """The keys and rows that a table has had so far, on disk."""

    def __init__(self, index: sqlite3.Connection) -> None:
        self._index = index
        index.execute("CREATE TABLE seen (name PRIMARY KEY, number, digest, count) WITHOUT ROWID")

    def add(self, name: str, number: int = 0, digest: str = "") -> tuple[int, str, int]:
        """Gives the number and digest of the first row with this name, and how many have had it."""
        found: list[tuple[int, str, int]] = self._index.execute(
            "INSERT INTO seen VALUES (?, ?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1 "
            "RETURNING number, digest, count",
            (name, number, digest),
        ).fetchall()
        return found[0]


def _check_key(table: Table, number: int, submission: dict[str, Any], seen: _Seen) -> None:
    place = f'{table.place(number)}, column "key"' if "key" in table.headings else table.place(number)
    if "key" not in submission:
        raise BadContent(f"{place}: the key is blank. Fill it in, or delete the column.")
    digest = exact_json.digest(submission)
    first, first_digest, _ = seen.add(submission["key"], number, digest)
    if digest != first_digest:
        raise BadContent(f"{place}: row {first} has the key {quoted(submission['key'])} too. Change one of them.")


def _origin(rows: RowReader, cells: Sequence[str], seen: _Seen) -> str | None:
    """A response that a tool timed to the second is known by its cells, so a later export adds only the new ones."""
    if not any(map(_TO_THE_SECOND.search, rows.own(cells, rows.dialect.submitted_at))):
        return None
    digest = exact_json.digest([str(cell) for cell in cells if cell])
    return f"{digest}, response {seen.add(digest)[2]}"
