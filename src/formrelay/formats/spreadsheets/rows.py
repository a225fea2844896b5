"""Reads the rows of one table as answers: those of submissions, or those of a repeat's entries."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from msgspec import Struct

from formrelay.base.errors import BadContent, quoted
from formrelay.formats.spreadsheets.cells import CellReader
from formrelay.formats.spreadsheets.dates import AmbiguousDate, order_shown
from formrelay.formats.spreadsheets.dialects import Dialect
from formrelay.formats.spreadsheets.display import in_full
from formrelay.formats.spreadsheets.headings import Target
from formrelay.formats.spreadsheets.layout import Layout, Use
from formrelay.formats.spreadsheets.table import Row, Table
from formrelay.forms.answers import choice_key
from formrelay.forms.model import Form, Question

_MOST_KEPT, _LONGEST_KEPT = 20_000, 100
_WHOLE_NUMBER = re.compile(r"^([0-9]+)\.0+$")  # an id that some program has saved as 7.0
_SUBMITTED_AT = Use(Target(("submitted_at",)))


class Findings(Struct):
    """What an import did not take as the answer to a question. Each is a set that keeps its order."""

    undeclared: dict[str, None] = {}  # columns
    unfitting: dict[str, None] = {}  # columns with values that were kept as written
    unused: dict[str, None] = {}  # a tool's own columns
    notes: dict[str, None] = {}

    def sentences(self) -> Iterator[str]:
        for columns, start in (
            (self.undeclared, "Kept as undeclared answers, because the form has no such question"),
            (self.unfitting, "Kept as written, although some values do not fit their question"),
            (self.unused, "Left out, as the exporting tool's own columns"),
        ):
            if columns:
                yield f"{start}: {', '.join(map(quoted, columns))}."
        yield from self.notes


class RowReader:
    def __init__(
        self, table: Table, level: Form | Question, dialect: Dialect, cells: CellReader, findings: Findings
    ) -> None:
        self.table = table
        self.dialect = dialect
        self._cells = cells
        self._findings = findings
        try:
            self.layout = Layout(table.headings, level, dialect)
        except BadContent as error:
            raise BadContent(f"{table.place(table.header_row)}: {error}") from None
        # A table of entries repeats its submission's own columns, so only the main table's are worth naming.
        own = self.layout.own.items() if isinstance(level, Form) else ()
        self._unused = {at for name, at in own if name not in dialect.used and at not in self.layout.uses}
        self._pieces = [(at, use) for at, use in self.layout.uses.items() if use.kind != "answer"]
        self._accepted: set[int] = set()
        self._date_orders: defaultdict[int, set[str | None]] | None = None
        self._doubt_at = ""
        # By column and text, a cell's place and answer. Choices, dates and small numbers come again and again.
        self._read_before: defaultdict[int, dict[str, tuple[tuple[str | int, ...], Any]]] = defaultdict(dict)
        self._cells_kept = 0

    def rows(self) -> Iterator[Row]:
        for count, (number, cells) in enumerate(self.table.rows):
            # Kobo can write a row of HXL tags below the headings.
            if count or not self.dialect.is_export or not all(cell.startswith("#") for cell in cells if cell):
                yield number, cells
        if doubt := self._cells.numbers.doubt:
            raise BadContent(f"{self._doubt_at}: {doubt}")

    def own(self, cells: Sequence[str], headings: Sequence[str]) -> list[str]:
        """The filled cells among some of the tool's own columns."""
        found = (cells[self.layout.own[heading]] for heading in headings if heading in self.layout.own)
        return [_WHOLE_NUMBER.sub(r"\1", str(cell)) for cell in found if cell]

    def read(self, number: int, cells: Sequence[str]) -> dict[str, Any]:
        """A row as a submission in formrelay's own JSON, without the entries that other tables hold."""
        document: dict[str, Any] = {"answers": {}}
        split: defaultdict[tuple[str | int, ...], list[tuple[Use, Any]]] = defaultdict(list)
        for at, use in self._pieces:
            if cells[at]:
                with self._at(number, at):
                    if value := self._cells.read_piece(use.kind, cells[at]):
                        split[use.target.path].append((use, value))
        for at, cell in enumerate(cells):
            if not cell:
                continue
            if type(cell) is str and (known := self._read_before[at].get(cell)):
                _put(document, *known)
                continue
            with self._at(number, at):
                if (whole := self.layout.uses.get(at)) and whole.kind == "answer":
                    answer = self._answer(at, whole, cell, whole.target.path in split)
                    _put(document, whole.target.path, answer)
                    if answer and self._cells_kept < _MOST_KEPT:
                        self._keep(at, cell, whole.target.path, answer)
                elif at in self.layout.undeclared:
                    self._accept_undeclared(at, cell)
                    document["answers"][self.layout.undeclared[at]] = in_full(cell)
                elif at in self._unused:
                    self._findings.unused[self.table.headings[at]] = None
        for path, pieces in split.items():
            _put(document, path, _joined(document["answers"].get(path[1]), pieces))
        return document

    def _keep(self, at: int, cell: str, path: tuple[str | int, ...], answer: Any) -> None:
        # What becomes of a value that does not fit depends on the rest of its row.
        if type(cell) is str and len(cell) <= _LONGEST_KEPT and self.table.headings[at] not in self._findings.unfitting:
            self._read_before[at][cell] = path, answer
            self._cells_kept += 1

    def envelope(self, number: int, cells: Sequence[str]) -> dict[str, Any]:
        """What the tool's own columns say of a submission."""
        dialect, members = self.dialect, dict[str, Any]()
        for failure in self.own(
            cells, [name for name in dialect.failure if self.layout.own.get(name) not in self.layout.uses]
        ):
            raise BadContent(f"{self.table.place(number)}: {dialect.name} gave no answers, but {quoted(failure)}.")
        for member, headings in (("key", dialect.key), ("by", dialect.by), ("instance_id", dialect.instance_id)):
            if found := [cell for cell in self.own(cells, headings) if cell != "anonymous"]:
                members[member] = found[0]
        if dialect.tool and "instance_id" in members:
            members |= {"tool": dialect.tool, "instance_id": "uuid:" + members["instance_id"].removeprefix("uuid:")}
        for heading in dialect.submitted_at:
            if (at := self.layout.own.get(heading)) is not None and cells[at]:
                with self._at(number, at):
                    members["submitted_at"] = self._value(at, _SUBMITTED_AT, cells[at])
        return members

    @contextmanager
    def _at(self, number: int, at: int) -> Iterator[None]:
        try:
            yield
        except BadContent as error:
            raise BadContent(f"{self.table.place(number, at)}: {error}") from None
        if not self._doubt_at and self._cells.numbers.doubt:
            self._doubt_at = self.table.place(number, at)

    def _answer(self, at: int, use: Use, cell: str, has_pieces: bool) -> Any:
        try:
            return self._value(at, use, cell)
        except BadContent as error:
            if has_pieces:
                return None
            if (kept := self._cells.as_field_data(use.target, cell, error)) is None:
                raise
            self._findings.unfitting[self.table.headings[at]] = None
            return kept

    def _value(self, at: int, use: Use, cell: str) -> Any:
        try:
            return self._cells.read(use.target, cell, by_text=use.by_text)
        except AmbiguousDate:
            if len(orders := self._orders_in(at)) != 1:
                raise
            return self._cells.read(use.target, cell, date_order=orders.pop())

    def _orders_in(self, column: int) -> set[str | None]:
        """The orders of day and month that a column's dates prove. It takes one more pass over the table."""
        if self._date_orders is None:
            self._date_orders = defaultdict(set)
            for _, cells in self.table.rows:
                for at, cell in enumerate(cells):
                    if cell[:1].isdigit():
                        self._date_orders[at].add(order_shown(cell))
        return self._date_orders[column] - {None}

    def _accept_undeclared(self, at: int, cell: str) -> None:
        if at not in self._accepted:
            if advice := self.layout.near_miss(self.table.headings[at]):
                raise BadContent(
                    f"the form has no question for {quoted(cell)}.{advice} "
                    "Fix the heading or, to keep the column as undeclared answers, give it a clearly different one."
                )
            self._accepted.add(at)
            self._findings.undeclared[self.table.headings[at]] = None


def _joined(whole: Any, pieces: list[tuple[Use, Any]]) -> Any:
    """One answer from the columns that a tool split it into, and from its own column if it has one."""
    match pieces[0][0].kind:
        case "choice":
            by_key = {use.part: use.part for use, _ in pieces}
            return list((by_key | {choice_key(choice): choice for choice in whole or ()}).values())
        case "coordinate":
            axes = {use.part: value for use, value in pieces}
            return whole or " ".join(axes.get(axis, "0") for axis in range(max(map(int, axes)) + 1))
    link = pieces[0][1]
    return [{"name": whole[0]["name"] if whole else link, "url": link}]


def _put(document: dict[str, Any], path: tuple[str | int, ...], value: Any) -> None:
    if len(path) == 2 and path[0] == "answers":
        document["answers"][path[1]] = value
        return
    holder: Any = document
    for step, following in pairwise(path):
        if isinstance(step, int):
            holder.extend({} for _ in range(step + 1 - len(holder)))
            holder = holder[step]
        else:
            holder = holder.setdefault(step, [] if isinstance(following, int) else {})
    holder[path[-1]] = value
