"""The tables of a form. Each version only adds to them, so a name that was given never changes."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from formrelay.forms.model import Form, Question
from formrelay.forms.selection import select_form
from formrelay.payloads.tables.columns import Source, SqlType, choices, slot_count, slots
from formrelay.payloads.tables.names import Names, as_name, plain

LONGEST_MAIN_NAME = 52  # bytes, which leaves room for what the names of its other tables add
MOST_COLUMNS = 20_000  # in all tables together. The answers of further questions go into `_extra`

# A row must fit PostgreSQL's page of 8 kB even if every column is filled. A long value leaves at most 24 bytes in its
# row. The rest of the page is for the table's own columns and for those that users add.
_ROW_BYTES = 7200
_WIDTHS: dict[SqlType, int] = {"date": 8, "boolean": 8, "time": 12, "timestamptz": 12, "double precision": 12}
_VARIABLE_WIDTH = 24
_ROLE_TEXTS = {"": "", "other": " (other)", "lat": " (latitude)", "lon": " (longitude)"}


class Column(Struct, frozen=True, array_like=True, gc=False):
    name: str
    type: SqlType
    source: Source | None = None  # None for a table's own columns


def _own(**types: SqlType) -> tuple[Column, ...]:
    return tuple(Column(name, sql_type) for name, sql_type in types.items())


SUBMISSION_COLUMNS = _own(
    _id="uuid",
    _respondent_id="bigint",
    _key="text",
    _revision="integer",
    _form_version="integer",
    _submitted_at="timestamptz",
    _submitted_by="text",
    _modified_at="timestamptz",
    _modified_by="text",
    _completed="boolean",
    _label="text",
    _extra="jsonb",
)
ENTRY_COLUMNS = _own(_id="uuid", _path="text", _parent="text", _index="integer", _extra="jsonb")
COLUMNS_COLUMNS = _own(table_name="text", column_name="text", question="text", text="text", type="text")
CHOICES_COLUMNS = _own(question="text", key="text", text="text", weight="numeric")


class Table(Struct, eq=False):
    """The rows of the submissions, or of the entries of one repeat. Destinations store it."""

    name: str
    repeat: str | None  # its stable key
    part: int  # from 1. The later parts hold the columns that did not fit the first
    answer_columns: list[Column]

    @property
    def primary_key(self) -> tuple[Column, ...]:
        return SUBMISSION_COLUMNS[:1] if self.repeat is None else ENTRY_COLUMNS[:2]

    @property
    def own_columns(self) -> tuple[Column, ...]:
        if self.part > 1:
            return self.primary_key
        return SUBMISSION_COLUMNS if self.repeat is None else ENTRY_COLUMNS

    @property
    def columns(self) -> tuple[Column, ...]:
        """In the order of a row's values."""
        return *self.own_columns, *self.answer_columns


def main_name(form_key: str) -> str:
    """The default name of a form's main table."""
    return as_name(plain(form_key), longest=LONGEST_MAIN_NAME)


class Level:
    """The tables of the top level of a form, or of one repeat. A column's name is unique among them all."""

    def __init__(self) -> None:
        self.tables: list[Table] = []
        self.places: dict[Source, tuple[int, int]] = {}  # each column's position in `tables`, and in that table's row
        self.names = Names(column.name for column in (*SUBMISSION_COLUMNS, *ENTRY_COLUMNS))
        self.slots: set[tuple[str, tuple[str, ...]]] = set()  # each question and parts that has a column of any kind
        self.free_bytes = 0  # in a row of the last table

    def add_table(self, table: Table) -> None:
        self.tables.append(table)
        self.free_bytes = _ROW_BYTES

    def add_column(self, name: str, source: Source) -> None:
        table = self.tables[-1]
        self.places[source] = len(self.tables) - 1, len(table.own_columns) + len(table.answer_columns)
        table.answer_columns.append(Column(name, source.type, source))
        self.names.reserve([name])
        self.slots.add((source.question, source.parts))
        self.free_bytes -= _width(source)


def _width(source: Source) -> int:
    return _WIDTHS.get(source.type, _VARIABLE_WIDTH)


class Layout:
    """The tables for the `versions` of a form, oldest first, cut down to the stable keys in `only`.

    It continues from the tables that exist already, if they are `known`. `taken` has the names that others have used:
    each table's, with those of its columns. No new table or column gets one of them.
    """

    def __init__(
        self,
        name: str,
        versions: Sequence[Form],
        only: Collection[str] | None = None,
        known: Sequence[Table] = (),
        taken: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        self.name = name
        self.columns_table, self.choices_table = f"{name}__columns", f"{name}__choices"
        self.only = only
        self.versions = [select_form(form, only) for form in versions]
        self.tables: list[Table] = []  # the main table is the first
        self.levels: dict[str | None, Level] = {}  # by the stable key of the repeat
        self._table_names = Names([self.columns_table, self.choices_table, *(taken or ())])
        self._column_count = 0
        self._texts: dict[Source, str] = {}
        for table in known:
            level = self._add_table(table.name, table.repeat)
            level.names.reserve((taken or {}).get(table.name, ()))
            for column in table.answer_columns:
                assert column.source
                level.add_column(column.name, column.source)
            self._column_count += len(table.answer_columns)
        if not known:
            self._add_table(name, None)
        for number, form in enumerate(self.versions, 1):
            self._grow(None, form.questions, number)

    def column_rows(self) -> Iterator[tuple[str, str, str, str | None, str]]:
        """The rows of `T__columns`. Keys and texts are those of the newest version that has them."""
        keys = self._newest_keys()
        for table in self.tables:
            for column in table.answer_columns:
                source = column.source
                assert source
                question = keys.get(source.question, source.question)
                yield table.name, column.name, question, self._texts.get(source), column.type

    def choice_rows(self) -> Iterator[tuple[str, str, str, str | None]]:
        """The rows of `T__choices`, with dropped choices. In a matrix, the question is `question.column`."""
        keys = self._newest_keys()
        newest = {
            (keys[question.stable_key], column, choice.key): choice
            for form in self.versions
            for question in form.reading_order
            for column, choice in choices(question)
        }
        for (question, column, key), choice in newest.items():
            yield f"{question}.{column}" if column else question, key, choice.text, choice.weight

    def _newest_keys(self) -> dict[str, str]:
        return {key: question.key for form in self.versions for key, question in form.by_stable_key.items()}

    def _add_table(self, name: str, repeat: str | None) -> Level:
        level = self.levels.setdefault(repeat, Level())
        self.tables.append(Table(name, repeat, len(level.tables) + 1, []))
        self._table_names.reserve([name])
        level.add_table(self.tables[-1])
        return level

    def _grow(self, repeat: str | None, questions: Sequence[Question], version: int) -> None:
        """Add what one level of one version needs."""
        level = self.levels[repeat]
        wanted = [each for question in questions for each in self._new_columns(level, question, version)]
        # A question called `gps_lat` keeps that name, although the latitude of `gps` comes first.
        exact_first = sorted(wanted, key=lambda each: each[0].question != each[1] + each[2])
        names = {source: level.names.give(stem, ending) for source, stem, ending in exact_first}
        for source, _, _ in wanted:
            if level.free_bytes < _width(source):
                self._add_table(self._table_names.give(level.tables[0].name, f"__{len(level.tables) + 1}"), repeat)
            level.add_column(names[source], source)
        for question in questions:
            if question.type == "REPEAT":
                if question.stable_key not in self.levels:
                    self._add_table(self._table_names.give(f"{self.name}__{plain(question.key)}"), question.stable_key)
                self._grow(question.stable_key, question.questions, version)

    def _new_columns(self, level: Level, question: Question, version: int) -> Iterator[tuple[Source, str, str]]:
        """Each column that a question lacks, with the stem and the ending of its name."""
        if question.type == "REPEAT" or slot_count(question) > MOST_COLUMNS // 2:
            return
        for slot in slots(question):
            for role in slot.roles:
                source = Source(question.stable_key, slot.parts, slot.kind, role)
                self._texts[source] = slot.text + _ROLE_TEXTS[role]
                if source in level.places or self._column_count >= MOST_COLUMNS:
                    continue
                self._column_count += 1
                stem, ending = plain("_".join((question.key, *slot.parts))), f"_{role}" if role else ""
                if main := level.places.get(Source(question.stable_key, slot.parts, slot.kind)):
                    stem = level.tables[main[0]].columns[main[1]].name
                elif (question.stable_key, slot.parts) in level.slots:
                    ending = f"_v{version}{ending}"
                yield source, stem, ending
