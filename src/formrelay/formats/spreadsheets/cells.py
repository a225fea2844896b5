"""A cell's text as the answer that its column asks for. The caller adds the row and column to a message."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.base.exact_json import number_or_text
from formrelay.formats.spreadsheets.dates import DateReader
from formrelay.formats.spreadsheets.dialects import Dialect
from formrelay.formats.spreadsheets.display import Formatted, in_full
from formrelay.formats.spreadsheets.headings import Target
from formrelay.formats.spreadsheets.names import CHOICE_SPELLINGS, Ambiguous, Names, Part, folded
from formrelay.formats.spreadsheets.numbers import NumberReader
from formrelay.forms.answers import Choice, choice_key
from formrelay.forms.model import PICK_MANY_TYPES, PICK_ONE_TYPES, Option
from formrelay.forms.values import EXPECTED, fits

_YES = frozenset({"true", "yes", "y", "1", "x", "✓", "✔"})
_NO = frozenset({"false", "no", "n", "0"})
_SPREADSHEET_ERROR = re.compile(r"#(N/A|(DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!|NAME\?)")
_LINK = re.compile(r"https?://[^;\n]+?(?=\s*(?:[;\n]|, |$))")
_VALIDATION_LABELS = ("Approved", "Not Approved", "On Hold")
_DECIMAL_COMMAS = re.compile(r"-?[0-9]+,[0-9]+\s+-?[0-9]+,[0-9]+[-0-9,;\s]*")


class CellReader:
    def __init__(self, date_order: str | None, decimal_mark: str | None, dialect: Dialect) -> None:
        self._dialect = dialect
        self._date_readers = {
            order: DateReader(order or date_order, year_is_last=dialect.is_export) for order in (None, "dmy", "mdy")
        }
        self.numbers = NumberReader(decimal_mark, expects_point=dialect.writes_xml_values)
        self._names: dict[tuple[int, bool], Names[Any]] = {}
        self._longest: dict[tuple[int, str], int] = {}

    def read(self, target: Target, cell: str, *, by_text: bool = False, date_order: str | None = None) -> Any:
        self._dates, self._by_text = self._date_readers[date_order], by_text or self._dialect.writes_texts
        if _SPREADSHEET_ERROR.fullmatch(cell):
            raise BadContent(f"{quoted(cell)} is a spreadsheet's error. Fix the formula, or empty the cell.")
        question = target.question
        if question is None:
            return self._box({"submitted_at": "datetime", "completed": "checkbox"}.get(str(target.path[0]), ""), cell)
        if question.key == "_validation_status" and cell in _VALIDATION_LABELS:
            return "validation_status_" + cell.lower().replace(" ", "_")
        if column := target.column:
            if column.input == "listbox":
                return self._several(column.options, cell)
            return self._one(column.options, cell) if column.options else self._box(column.input, cell)
        if question.type in PICK_ONE_TYPES:
            return self._one(question.options, cell)
        if question.type in PICK_MANY_TYPES or question.type == "RANKING":
            return self._several(question.options, cell)
        match question.type:
            case "RATE_SCALE":
                return self._one(question.columns, cell)
            case "MULTIPLE_LOOKUP":
                return _pieces(cell) if re.search(r"[;\n]", cell) else cell.split()
            case "FILE_UPLOAD" if self._dialect.is_export:
                links = [
                    {"name": unquote(link.rpartition("/")[2]) or link, "url": link} for link in _LINK.findall(cell)
                ]
                return links or [{"name": str(cell)}]
            case "FILE_UPLOAD":
                raise BadContent(f"a spreadsheet cannot include the file {quoted(cell)}. Empty the cell, or send JSON.")
        kind = (target.option or question).input
        return self._box(kind, in_full(cell) if kind == "text" and self._dialect.is_export else cell)

    def read_piece(self, kind: str, cell: str) -> str | bool:
        """One column of a split answer. False where it adds nothing."""
        if kind == "choice":
            return self._box("checkbox", cell)
        if kind == "coordinate":
            return str(cell).replace(",", ".")
        return cell.startswith(("http://", "https://")) and str(cell)

    def as_field_data(self, target: Target, cell: str, fault: BadContent) -> Any:
        """An export's value that does not fit its question, as it is kept. None if it has to be refused."""
        question = target.question
        if not self._dialect.is_export or isinstance(fault, Ambiguous) or not question or target.column:
            return None
        if question.type not in PICK_MANY_TYPES and question.type != "RANKING":
            return str(cell)
        joint = "; " if ";" in cell else ", " if self._dialect.writes_texts else " "
        runs = self._runs(question.options, [each.strip() for each in cell.split(joint[0]) if each.strip()], joint)
        return list(dict.fromkeys(choice_key(choice or text) for text, choice in runs))

    def _box(self, kind: str, cell: str) -> str | bool:
        match kind:
            case "time" | "datetime" if self._is_as_sent(cell) and fits(cell, "time" if kind == "time" else "datetime"):
                return str(cell)
            case "number":
                return number_or_text(self.numbers.read(cell))
            case "date":
                return self._dates.read_date(cell)
            case "time":
                return self._dates.read_time(cell)
            case "datetime":
                return self._dates.read_datetime(cell)
            case "checkbox" if folded(cell) in _YES | _NO:
                return folded(cell) in _YES
            case "checkbox":
                raise BadContent(f"expected yes or no, true or false, or 1 or 0, but got {quoted(cell)}.")
            case "geo" if _DECIMAL_COMMAS.fullmatch(cell):
                return cell.replace(",", ".")
            case "geo" if not fits(cell, "geo"):
                raise BadContent(f"expected {EXPECTED['geo']}, but got {quoted(cell)}.")
        return str(cell)

    def _is_as_sent(self, cell: str) -> bool:
        return self._dialect.writes_xml_values and not isinstance(cell, Formatted) and " " not in cell

    def _find(self, parts: Sequence[Part], text: str) -> Choice | None:
        if (index := (id(parts), self._by_text)) not in self._names:
            self._names[index] = Names(parts, CHOICE_SPELLINGS, text_first=self._by_text)
        names: Names[Part] = self._names[index]
        if part := names.find(text):
            return part.key
        name, _, typed = text.partition(":")
        part = names.find(name) if typed.strip() else None
        return {part.key: typed.strip()} if isinstance(part, Option) and part.other else None

    def _one(self, parts: Sequence[Part], text: str) -> Choice:
        choice = self._find(parts, text) or self._as_other(parts, text)
        if choice is None:
            raise _no_choice(parts, text)
        return choice

    def _as_other(self, parts: Sequence[Part], text: str) -> Choice | None:
        """Google Forms and Microsoft Forms write what was typed for "other" as if it were a choice."""
        others = (part.key for part in parts if isinstance(part, Option) and part.other)
        return next(({key: str(text)} for key in others), None) if self._dialect.writes_texts else None

    def _several(self, options: Sequence[Option], cell: str) -> list[Choice]:
        if isinstance(whole := self._find(options, cell), str):
            return [whole]
        choices: list[Choice] = []
        for piece, choice in self._runs(options, _pieces(cell), "; "):
            if choice:
                choices.append(choice)
            elif choices and isinstance(typed := choices[-1], dict):  # the typed text holds a semicolon
                typed[choice_key(typed)] += f"; {piece}"
            else:
                choices += self._joined(options, piece)
        keys = [choice_key(choice) for choice in choices]
        if len(set(keys)) < len(keys):
            raise BadContent(f"{quoted(cell)} has one choice twice. Remove one.")
        return choices

    def _joined(self, options: Sequence[Option], text: str) -> list[Choice]:
        """Choices that are joined by commas or spaces."""
        with_commas = list(self._runs(options, [name.strip() for name in text.split(", ")], ", "))
        with_spaces = [] if self._dialect.writes_texts else list(self._runs(options, text.split(), " "))
        for runs in (with_commas, with_spaces):
            if runs and all(choice for _, choice in runs):
                return [choice for _, choice in runs if choice]
        unknown = [name for name, choice in with_commas if not choice]
        if other := self._as_other(options, ", ".join(unknown)):
            return [*(choice for _, choice in with_commas if choice), other]
        if len(with_commas) == 1 and any(choice for _, choice in with_spaces):
            unknown = [name for name, choice in with_spaces if not choice]
        raise _no_choice(options, unknown[0])

    def _runs(self, options: Sequence[Option], pieces: list[str], joint: str) -> Iterator[tuple[str, Choice | None]]:
        """Each piece with its choice. The text of a choice may hold `joint`, so the longest run that is one wins."""
        if (index := (id(options), joint)) not in self._longest:
            self._longest[index] = 1 + max((option.text.count(joint[0]) for option in options), default=0)
        at = 0
        while at < len(pieces):
            ends = range(min(len(pieces), at + self._longest[index]), at + 1, -1)
            end = next(
                (end for end in ends if isinstance(self._find(options, joint.join(pieces[at:end])), str)), at + 1
            )
            text = joint.join(pieces[at:end])
            yield text, self._find(options, text)
            at = end


def _pieces(cell: str) -> list[str]:
    return [piece.strip() for piece in re.split(r"[;\n]", cell) if piece.strip()]


def _no_choice(parts: Sequence[Part], text: str) -> BadContent:
    other = next((part.key for part in parts if isinstance(part, Option) and part.other), None)
    as_typed = f" For typed text write {quoted(f'{other}: {text}')}." if other else ""
    return BadContent(f"there is no choice {quoted(text)}.{suggestion(text, (part.key for part in parts))}{as_typed}")
