"""Puts the entries that an export keeps on further sheets, or in further files, back into their submissions."""

import sqlite3
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from formrelay.base import exact_json
from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.dialects import Dialect
from formrelay.formats.spreadsheets.layout import Finder
from formrelay.formats.spreadsheets.names import bare
from formrelay.formats.spreadsheets.rows import RowReader
from formrelay.formats.spreadsheets.table import Table
from formrelay.forms.model import Form, Question

_MAIN = -1
_LONGEST_SHEET_NAME = 31


def repeat_in(table: Table, form: Form, dialect: Dialect) -> Question | None:
    """The repeat whose entries a table holds. Sheets get renamed, so its headings count as well as its name."""
    headings = [heading for heading in table.headings if not dialect.owns(heading)]
    title = table.name.removesuffix(".csv")
    ranks = {}
    for repeat in (question for question in form.reading_order if question.type == "REPEAT"):
        finder, name = Finder(repeat), (repeat.path or repeat.key).rpartition("/")[2]
        found = sum(bool(finder.exact(each) or finder.pieces(each) or finder.loose(each)) for each in headings)
        names = {
            bare(each) for each in (name, repeat.key, repeat.text, name[:_LONGEST_SHEET_NAME], *repeat.former_names)
        }
        is_named = bare(title) in names or title.partition("~")[0].endswith((f"-{name}", f"__{name}"))
        # Under another name it must have the repeat's columns and few others: goats have an age too.
        if is_named or found > max(len(headings), len(repeat.questions)) * 2 / 3:
            ranks[repeat.key] = (is_named, found)
    best = [key for key, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise BadContent(
            f"{quoted(table.name)} could hold the repeat {quoted(best[0])} or {quoted(best[1])}. Give it that name."
        )
    return form.by_key[best[0]] if best else None


class _Part(NamedTuple):
    reader: RowReader
    repeat: Question | None  # None for one that the form lacks, whose answers are undeclared


class Entries:
    """The rows of all further tables. They wait in `index`, a temporary database on disk, so memory does not grow."""

    def __init__(self, index: sqlite3.Connection, form: Form, limits: Limits) -> None:
        self._index = index
        self._form = form
        self._limits = limits
        self._parts: list[_Part] = []
        index.executescript(
            "CREATE TABLE entries (part, number, id, parent, answers, taken_by);"
            "CREATE INDEX by_parent ON entries (parent)"
        )

    def load(self, tables: Sequence[Table], dialect: Dialect, reader: Callable[[Table, Question], RowReader]) -> None:
        repeats = [repeat_in(table, self._form, dialect) for table in tables]
        positions = {repeat.key: at for at, repeat in enumerate(repeats) if repeat}
        by_name = {table.name: at for at, table in enumerate(tables)}
        holders = {inner.key: outer.key for outer in self._form.reading_order for inner in outer.questions}
        for at, (table, repeat) in enumerate(zip(tables, repeats, strict=True)):
            if repeat and positions[repeat.key] != at:
                both = f"{quoted(table.name)} and {quoted(tables[positions[repeat.key]].name)}"
                raise BadContent(f"{both} both hold the repeat {quoted(repeat.key)}. Remove one.")
            rows = reader(table, repeat or Question(table.name, "REPEAT", table.name))
            self._parts.append(_Part(rows, repeat))
            holder = positions.get(holders[repeat.key], at) if repeat and repeat.key in holders else _MAIN
            for number, cells in rows.rows():
                above = next(
                    (by_name[name] for name in rows.own(cells, dialect.parent_table) if name in by_name), holder
                )
                own_id = _id(dialect, at, rows.own(cells, dialect.row_id))
                parent = _id(dialect, above, rows.own(cells, dialect.parent_id))
                answers = exact_json.encode(rows.read(number, cells)["answers"])
                self._index.execute(
                    "INSERT INTO entries VALUES (?, ?, ?, ?, ?, NULL)", (at, number, own_id, parent, answers)
                )

    def add_to(self, answers: dict[str, Any], dialect: Dialect, row_id: list[str], owner: str) -> None:
        """Add a submission's entries to its answers. `owner` tells it from another submission with the same id."""
        if self._parts:
            self._add(answers, self._form, _id(dialect, _MAIN, row_id), owner, 0)

    def _add(self, answers: dict[str, Any], level: Form | Question | None, row_id: str, owner: str, depth: int) -> None:
        found = self._index.execute(
            "SELECT rowid, part, number, id, answers, taken_by FROM entries WHERE parent = ? ORDER BY rowid", (row_id,)
        ).fetchall()
        counts: dict[int, int] = {}
        for rowid, at, number, own_id, encoded, taken_by in found:
            reader, repeat = self._parts[at]
            if taken_by not in (None, owner) or depth > self._limits.repeat_depth:
                raise BadContent(f"{reader.table.place(number)}: more than one row has the id that this entry names.")
            self._index.execute("UPDATE entries SET taken_by = ? WHERE rowid = ?", (owner, rowid))
            entry = exact_json.decode(encoded, self._limits)
            self._add(entry, repeat, own_id, owner, depth + 1)
            counts[at] = counts.get(at, 0) + 1
            if repeat is None:
                name = reader.table.name.removesuffix(".csv")
                answers.update({f"{name}[{counts[at]}]/{key}": value for key, value in entry.items()})
            elif level and repeat.key in level.question_positions:
                answers.setdefault(repeat.key, []).append(entry)
            else:
                raise BadContent(
                    f"{reader.table.place(number)}: the form has the repeat {quoted(repeat.key)} in another place."
                )

    def check_all_taken(self) -> None:
        for at, number in self._index.execute("SELECT part, number FROM entries WHERE taken_by IS NULL LIMIT 1"):
            reader = self._parts[at].reader
            raise BadContent(
                f"{reader.table.place(number)}: this entry belongs to a row that is missing. No row has its "
                f"{quoted(reader.dialect.parent_id[-1])} as {quoted(reader.dialect.row_id[-1])}. "
                "Add that row, or delete the entry."
            )


def _id(dialect: Dialect, table: int, cells: list[str]) -> str:
    return "\n".join([str(table) if dialect.parent_table else "", *cells])
