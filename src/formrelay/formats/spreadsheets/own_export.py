"""Reads a workbook that formrelay exported, or one of its sheets saved as CSV, back into submissions.

Its columns have the names of a database's, which do not always tell the question, so the sheet `T__columns` does.
All is read against the newest version of the form. What that lacks is kept as undeclared answers.
"""

import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import unquote

from formrelay.base import exact_json
from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.cells import CellReader
from formrelay.formats.spreadsheets.dialects import FORMRELAY
from formrelay.formats.spreadsheets.display import Formatted
from formrelay.formats.spreadsheets.export import CONTINUED, LONG_TEXT_HEADINGS, split_keys
from formrelay.formats.spreadsheets.headings import Target
from formrelay.formats.spreadsheets.rows import Findings
from formrelay.formats.spreadsheets.table import SURE, Table
from formrelay.forms.answers import choice_key
from formrelay.forms.model import PICK_MANY_TYPES, Column, Form, Option, Question, has_rows
from formrelay.forms.values import fits

_COLUMNS_HEADINGS = ("table_name", "column_name", "question", "text", "type")
_CHOICES_HEADINGS = ("question", "key", "text", "weight")
_OWN_HEADINGS = frozenset({"_id", *_COLUMNS_HEADINGS, *_CHOICES_HEADINGS, *LONG_TEXT_HEADINGS})
_ROLES = {"other": " (other)", "lat": " (latitude)", "lon": " (longitude)"}
_STEP = re.compile(r"(.+?)\[([1-9][0-9]{0,8})\](?:/|\Z)", re.DOTALL)
_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SEQUEL = re.compile(r" \([0-9]+\)$")


def is_own_heading(cell: str) -> int:
    return SURE * (cell.lower() in _OWN_HEADINGS)


class _Described(NamedTuple):
    """A row of `T__columns`, without its table and its name."""

    question: str
    text: str
    type: str


class _Slot(NamedTuple):
    """One value of an answer: the whole of it, or one box, rated item or cell."""

    question: Question
    parts: tuple[Option | Column, ...]

    @property
    def path(self) -> tuple[str, ...]:
        return self.question.key, *(part.key for part in self.parts)

    @property
    def holder(self) -> Question | Option | Column:
        """What gives the value its kind."""
        return self.parts[-1] if self.parts else self.question


class _Use(NamedTuple):
    slot: _Slot | None  # None for an undeclared answer
    role: str
    key: str  # of the undeclared answer
    type: str


def _slots(question: Question) -> list[_Slot]:
    if question.type == "MATRIX":
        return [_Slot(question, (row, column)) for row in question.options for column in question.columns]
    if has_rows(question):
        return [_Slot(question, (row,)) for row in question.options]
    return [] if question.type == "REPEAT" else [_Slot(question, ())]


def _letters(name: str) -> str:
    """What a key and the name of its column have in common."""
    return "".join(filter(str.isalnum, name.lower()))


class _Columns:
    """Finds what the columns of one sheet hold."""

    def __init__(self, form: Form, level: Form | Question | None, described: dict[str, _Described]) -> None:
        self._described = described
        self._column_counts = Counter(each.question for each in described.values())
        self._by_name: dict[tuple[str, str], _Slot] = {}
        self._by_text: defaultdict[tuple[str, str], list[_Slot]] = defaultdict(list)
        self._whole: dict[str, _Slot] = {}
        for question in level.questions if level else ():
            former = (name.rpartition("/")[2] for name in (*question.former_names, *question.saved_as))
            keys = [question.key, *(key for key in former if key not in form.by_key)]
            for key, slot in ((key, slot) for slot in _slots(question) for key in keys):
                for asked in (key, ""):
                    self._by_name.setdefault((asked, _letters("".join((key, *slot.path[1:])))), slot)
                self._by_text[key, ": ".join((question.text, *(part.text for part in slot.parts)))].append(slot)
                if not slot.parts:
                    self._whole[key] = slot
        self._named: dict[str, _Use] = {}

    def use(self, name: str) -> _Use:
        self._named[name] = self._use(name)
        return self._named[name]

    def _use(self, name: str) -> _Use:
        question, text, sql_type = self._described.get(name, _Described("", "", ""))
        role = next((role for role, end in _ROLES.items() if text.endswith(end) and f"_{role}" in name), "")
        stem = name.rpartition(f"_{role}")[0] if role else name
        if not question:
            slot = self._by_name.get(("", _letters(name)))
            stem, _, role = name.rpartition("_")
            if slot or role not in _ROLES or not (slot := self._by_name.get(("", _letters(stem)))):
                role = ""
            return _Use(slot, role, name, sql_type)
        if role and (whole := self._named.get(stem)) and whole.slot:
            return _Use(whole.slot, role, name, sql_type)
        by_text = self._by_text.get((question, text.removesuffix(_ROLES.get(role, ""))), [])
        by_name = self._by_name.get((question, _letters(stem)))
        slot = self._whole.get(question) or (by_text[0] if len(by_text) == 1 else by_name)
        is_only_column = self._column_counts[question] == 1
        return _Use(slot, role, question if is_only_column else name, sql_type)


class OwnExport:
    def __init__(
        self, tables: Sequence[Table], form: Form, cells: CellReader, limits: Limits, findings: Findings
    ) -> None:
        tables = [table._replace(headings=tuple(map(str.lower, table.headings))) for table in tables]
        self._form = form
        self._cells = cells
        self._limits = limits
        self._findings = findings
        self._described: defaultdict[str, dict[str, _Described]] = defaultdict(dict)
        self._uses: dict[tuple[str, str | None], dict[int, _Use]] = {}
        self._tables = [table for table in tables if "_id" in table.headings]
        self._long_texts = [table for table in tables if table.headings == LONG_TEXT_HEADINGS]
        for table in tables:
            _check_own_headings(table)
            if table.headings[: len(_COLUMNS_HEADINGS)] == _COLUMNS_HEADINGS:
                for _, (sheet, name, *rest) in table.rows:
                    self._described[sheet][name.lower()] = _Described(*rest[:3])
            elif "_id" not in table.headings and table.headings not in (_CHOICES_HEADINGS, LONG_TEXT_HEADINGS):
                findings.notes[f"{table.kind} {quoted(table.name)} was not read: it is no table of the export."] = None

    def submissions(self) -> Iterator[tuple[str, int, dict[str, Any]]]:
        """Each submission, after the place and the number of its row. Other rows wait on disk, to save memory."""
        mains = [table for table in self._tables if FORMRELAY.recognises(table.headings)]
        with closing(sqlite3.connect("")) as self._index:
            self._load([table for table in self._tables if table not in mains])
            for table in mains:
                for number, cells in table.untrimmed_rows:
                    yield table.place(number), number, self._submission(table, number, cells)
            for at, number in self._index.execute("SELECT sheet, number FROM rows WHERE NOT taken LIMIT 1"):
                raise BadContent(
                    f'{self._tables[at].place(number)}: no submission has the "_id" of this row. '
                    "Add its submission, or delete the row."
                )
        has_entries = any("_path" in table.headings for table in self._tables)
        if not has_entries and any(question.type == "REPEAT" for question in self._form.questions):
            self._findings.notes["This export has no sheet with the entries of repeats."] = None

    def _load(self, further: Sequence[Table]) -> None:
        self._index.executescript(
            "CREATE TABLE rows (sheet, number, id, path, answers, taken); CREATE INDEX by_id ON rows (id);"
            "CREATE TABLE texts (number, part, text, PRIMARY KEY (number, part))"
        )
        for table in self._long_texts:
            pieces = ((str(which), str(part).zfill(9), str(text)) for _, (which, part, text) in table.untrimmed_rows)
            self._index.executemany("REPLACE INTO texts VALUES (?, ?, ?)", pieces)
        for table in further:
            at = self._tables.index(table)
            for number, cells in table.untrimmed_rows:
                own = dict(zip(table.headings, map(str.strip, cells), strict=True))
                steps = self._steps(own["_path"], table.place(number)) if "_path" in own else []
                level = self._form.by_key.get(steps[-1][0]) if steps else self._form
                answers = exact_json.encode(self._answers(table, number, cells, level))
                row = (at, number, own["_id"].lower(), exact_json.encode(steps), answers)
                self._index.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, 0)", row)

    def _steps(self, path: str, place: str) -> list[tuple[str, int]]:
        """The key of each repeat in a `_path`, with the number of the entry. One that the form lacks ends in "["."""
        if not path or _STEP.sub("", path):
            raise BadContent(f'{place}: {quoted(path)} is no "_path" of an entry. Write it like members[2].')
        steps, questions = [], self._form.questions
        for name, index in _STEP.findall(path):
            repeats = [each for each in questions if each.type == "REPEAT"]
            renamed = (each for each in repeats if name in {old.rpartition("/")[2] for old in each.former_names})
            repeat = next((each for each in repeats if each.key == name), None) or next(renamed, None)
            steps.append((repeat.key if repeat else f"{name}[", int(index)))
            questions = repeat.questions if repeat else ()
        return steps

    def _submission(self, table: Table, number: int, cells: Sequence[str]) -> dict[str, Any]:
        own = {name: cell for name, cell in zip(table.headings, cells, strict=True) if cell.strip()}
        document: dict[str, Any] = {"answers": self._answers(table, number, cells, self._form)}
        for member, (heading,) in (("key", FORMRELAY.key), ("by", FORMRELAY.by), ("submission_id", FORMRELAY.row_id)):
            if heading in own:
                document[member] = self._whole_text(own[heading]).strip()
        for member in ("submitted_at", "completed"):
            if cell := own.get(f"_{member}"):
                try:
                    document[member] = self._cells.read(Target((member,)), _trimmed(cell))
                except BadContent as error:
                    raise BadContent(f"{table.place(number, table.headings.index(f'_{member}'))}: {error}") from None
        if row_id := document.get("submission_id", "").lower():
            if not _ID.fullmatch(row_id):
                raise BadContent(
                    f'{table.place(number)}: {quoted(row_id)} is no "_id". Empty the cell, or delete the row.'
                )
            self._add_further_rows(document["answers"], row_id)
        return document

    def _add_further_rows(self, answers: dict[str, Any], row_id: str) -> None:
        found = self._index.execute("SELECT sheet, number, path, answers FROM rows WHERE id = ?", (row_id,)).fetchall()
        self._index.execute("UPDATE rows SET taken = 1 WHERE id = ?", (row_id,))
        rows = []
        for at, number, path, encoded in found:
            steps = tuple((key, int(index)) for key, index in exact_json.decode(path, self._limits))
            rows.append((steps, at, number, encoded))
        holders: dict[tuple[tuple[str, int], ...], tuple[dict[str, Any], str]] = {(): (answers, "")}
        seen = set()
        for steps, at, number, encoded in sorted(rows):
            if (steps, at) in seen or steps[:-1] not in holders:
                cause = 'another row has this "_id" and "_path"' if (steps, at) in seen else "its parent is missing"
                raise BadContent(f"{self._tables[at].place(number)}: {cause}. Fix the row, or delete it.")
            seen.add((steps, at))
            if steps not in holders:
                (outer, prefix), (key, index) = holders[steps[:-1]], steps[-1]
                if key.endswith("["):
                    holders[steps] = outer, f"{prefix}{key}{index}]/"
                else:
                    outer.setdefault(key, []).append({})
                    holders[steps] = outer[key][-1], ""
            holder, prefix = holders[steps]
            _merge(holder, {prefix + key: value for key, value in exact_json.decode(encoded, self._limits).items()})

    def _uses_of(self, table: Table, level: Form | Question | None) -> dict[int, _Use]:
        if (index := (table.name, level.key if isinstance(level, Question) else None)) not in self._uses:
            # A sheet may have been renamed.
            described = self._described.get(_SEQUEL.sub("", table.name)) or max(
                self._described.values(), key=lambda names: len(names.keys() & table.headings), default={}
            )
            columns = _Columns(self._form, level, described)
            names = ((at, name) for at, name in enumerate(table.headings) if not FORMRELAY.owns(name))
            uses = self._uses[index] = {at: columns.use(name) for at, name in names}
            strange = [
                table.headings[at] for at, use in uses.items() if not use.slot and table.headings[at] not in described
            ]
            if strange and (lacking := [name for name in described if name not in table.headings]):
                raise BadContent(
                    f"{table.kind} {quoted(table.name)} has the new heading {quoted(strange[0])}, "
                    f"and lacks {quoted(lacking[0])}. "
                    "If a heading was changed, change it back. If not, add the missing one above an empty column."
                )
        return self._uses[index]

    def _answers(
        self, table: Table, number: int, cells: Sequence[str], level: Form | Question | None
    ) -> dict[str, Any]:
        answers: dict[str, Any] = {}
        split: dict[tuple[str, ...], tuple[_Slot, dict[str, Any]]] = {}
        at, uses = 0, self._uses_of(table, level)
        try:
            for at, use in uses.items():
                if not (cell := self._whole_text(cells[at])).strip():
                    continue
                if use.slot is None:
                    self._findings.undeclared[table.headings[at]] = None
                    answers[use.key] = str(cell)
                    continue
                roles = split.setdefault(use.slot.path, (use.slot, {}))[1]
                if use.role in roles:
                    raise BadContent(f"another column holds the answer to {quoted(use.slot.question.key)} too.")
                roles[use.role] = str(cell) if use.role else self._value(use.slot, use.type, cell)
            for (*outer, last), (slot, roles) in split.items():
                holder = answers
                for key in outer:
                    holder = holder.setdefault(key, {})
                holder[last] = _joined(slot, roles)
                if _has_unknown_choice(slot, holder[last]):
                    self._findings.unfitting[slot.question.key] = None
            if "_extra" in table.headings and cells[at := table.headings.index("_extra")].strip():
                extra = exact_json.decode(self._whole_text(cells[at]), self._limits)
                _merge(answers, self._extra(exact_json.expect_object(extra, "The cell"), level, answers))
        except BadContent as error:
            raise BadContent(f"{table.place(number, at)}: {error}") from None
        return answers

    def _extra(self, extra: dict[str, Any], level: Form | Question | None, answers: dict[str, Any]) -> dict[str, Any]:
        for key, value in extra.items():
            if _are_same_choices(value, answers.get(key)):
                continue
            if level and key in level.question_positions:
                self._findings.unfitting[key] = None
            else:
                self._findings.undeclared[key] = None
                extra[key] = value if isinstance(value, str) else exact_json.encode(value).decode()
        return extra

    def _value(self, slot: _Slot, sql_type: str, cell: str) -> Any:
        question, kind = slot.question, slot.holder.input
        if question.type in (*PICK_MANY_TYPES, "RANKING", "MULTIPLE_LOOKUP") or kind == "listbox":
            return split_keys(cell, self._limits)
        if question.type == "FILE_UPLOAD":
            return [_file(line.strip()) for line in cell.split("\n") if line.strip()]
        if kind == "checkbox":
            return self._cells.read(Target(("completed",)), _trimmed(cell))
        if kind in ("dropdown", "text", "geo") or sql_type in ("text", "text[]"):
            return str(cell)
        if not fits(cell, kind) or (kind == "datetime" and isinstance(cell, Formatted)):  # as a person typed it
            box = Question(question.key, "SINGLE_LINE", question.text, input=kind)
            return self._cells.read(Target(("answers", question.key), box), _trimmed(cell))
        return exact_json.number_or_text(str(cell)) if kind == "number" else str(cell)

    def _whole_text(self, cell: str) -> str:
        if not cell.endswith("]") or not (note := CONTINUED.search(cell)):
            return cell
        rest = self._index.execute("SELECT text FROM texts WHERE number = ? ORDER BY part", (note[2],)).fetchall()
        if not rest:
            raise BadContent(
                f"A text continues on the sheet {quoted(note[1])}, which lacks it. Submit the whole workbook."
            )
        return cell[: note.start()] + "".join(text for (text,) in rest)


def _check_own_headings(table: Table) -> None:
    """Refuse a sheet of the export that has lost a column without which its rows cannot be joined."""
    has = set(table.headings)
    for needed, beside in (("_id", {"_respondent_id", "_path"}), ("_path", {"_parent"})):
        if needed not in has and has & beside:
            raise BadContent(
                f"{table.kind} {quoted(table.name)} lacks the heading {quoted(needed)}, which the export gave it. "
                "Change the heading back, or export again."
            )


def _trimmed(cell: str) -> str:
    return cell if isinstance(cell, Formatted) else cell.strip()


def _file(text: str) -> dict[str, str]:
    is_link = text.startswith(("http://", "https://"))
    return {"name": unquote(text.rpartition("/")[2]) or text, "url": text} if is_link else {"name": text}


def _joined(slot: _Slot, roles: dict[str, Any]) -> Any:
    """One value from its own column and those beside it: a place's coordinates, or what was typed for "other"."""
    value = roles.get("")
    if value is None and "lat" in roles and "lon" in roles:
        return f"{roles['lat']} {roles['lon']}".replace(",", ".")
    if "other" not in roles:
        return value
    chosen = value if isinstance(value, list) else [value] if value else []
    others = [] if isinstance(slot.holder, Option) else [each.key for each in slot.holder.options if each.other]
    keys = [key for key in chosen if key in others] or chosen[-1:]
    if not keys:
        raise BadContent(f'{quoted(slot.question.key)} has text for "other", but no choice. Fill in the choice.')
    typed = dict(zip(keys, roles["other"].split("\n", len(keys) - 1), strict=False))
    choices = [{key: typed[key]} if key in typed else key for key in chosen]
    return choices if isinstance(value, list) else choices[0]


def _has_unknown_choice(slot: _Slot, value: Any) -> bool:
    question, holder = slot.question, slot.holder
    if question.type == "RATE_SCALE":
        offered = question.column_positions
    else:
        offered = {} if isinstance(holder, Option) or question.model else holder.option_positions
    chosen = value if isinstance(value, list) else [value]
    return bool(offered and value) and any(choice_key(choice) not in offered for choice in chosen)


def _are_same_choices(exact: Any, from_columns: Any) -> bool:
    """Whether `_extra` only adds which choice each "other" text belongs to. If a cell was edited, the cell counts."""

    def as_in_columns(choices: list[Any]) -> tuple[list[Any], str]:
        typed = (str(text) for choice in choices if isinstance(choice, dict) for text in choice.values())
        return [[*choice] if isinstance(choice, dict) else [choice] for choice in choices], "\n".join(typed)

    are_lists = isinstance(exact, list) and isinstance(from_columns, list)
    return are_lists and as_in_columns(exact) == as_in_columns(from_columns)


def _merge(answers: dict[str, Any], more: dict[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(answers.get(key), dict):
            _merge(answers[key], value)
        elif _are_same_choices(value, answers.get(key)):
            answers[key] = value
        else:
            answers.setdefault(key, value)
