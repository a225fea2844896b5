"""A cell's text as the answer that its column asks for. The caller adds the row and column to a message."""

import re
from collections.abc import Sequence
from typing import Any

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.base.exact_json import number_or_text
from formrelay.formats.spreadsheets.dates import DateReader
from formrelay.formats.spreadsheets.headings import Target
from formrelay.formats.spreadsheets.names import CHOICE_SPELLINGS, Names, Part, folded
from formrelay.formats.spreadsheets.numbers import NumberReader
from formrelay.forms.answers import Choice, choice_key
from formrelay.forms.model import PICK_MANY_TYPES, PICK_ONE_TYPES, Option
from formrelay.forms.values import EXPECTED, fits

_YES = frozenset({"true", "yes", "y", "1", "x", "✓", "✔"})
_NO = frozenset({"false", "no", "n", "0"})
_SPREADSHEET_ERROR = re.compile(r"#(N/A|(DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!|NAME\?)")
_DECIMAL_COMMAS = re.compile(r"-?[0-9]+,[0-9]+\s+-?[0-9]+,[0-9]+[-0-9,;\s]*")


class CellReader:
    def __init__(self, date_order: str | None, decimal_mark: str | None) -> None:
        self._dates = DateReader(date_order)
        self.numbers = NumberReader(decimal_mark)
        self._names: dict[int, Names[Any]] = {}

    def read(self, target: Target, cell: str) -> Any:
        if _SPREADSHEET_ERROR.fullmatch(cell):
            raise BadContent(f"{quoted(cell)} is a spreadsheet's error. Fix the formula, or empty the cell.")
        question = target.question
        if question is None:
            return self._box({"submitted_at": "datetime", "completed": "checkbox"}.get(str(target.path[0]), ""), cell)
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
            case "FILE_UPLOAD":
                raise BadContent(f"a spreadsheet cannot include the file {quoted(cell)}. Empty the cell, or send JSON.")
        return self._box((target.option or question).input, cell)

    def _box(self, kind: str, cell: str) -> str | bool:
        match kind:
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

    def _find(self, parts: Sequence[Part], text: str) -> Choice | None:
        if id(parts) not in self._names:
            self._names[id(parts)] = Names(parts, CHOICE_SPELLINGS)
        names: Names[Part] = self._names[id(parts)]
        if part := names.find(text):
            return part.key
        name, _, typed = text.partition(":")
        part = names.find(name) if typed.strip() else None
        return {part.key: typed.strip()} if isinstance(part, Option) and part.other else None

    def _one(self, parts: Sequence[Part], text: str) -> Choice:
        choice = self._find(parts, text)
        if choice is None:
            raise _no_choice(parts, text)
        return choice

    def _several(self, options: Sequence[Option], cell: str) -> list[Choice]:
        if isinstance(whole := self._find(options, cell), str):
            return [whole]
        choices: list[Choice] = []
        for piece in _pieces(cell):
            if choice := self._find(options, piece):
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
        names = [name.strip() for name in text.split(", ")] if ", " in text else text.split()
        choices = [self._find(options, name) for name in names]
        if not any(choices):
            raise _no_choice(options, text)
        return [choice or self._one(options, name) for choice, name in zip(choices, names, strict=True)]


def _pieces(cell: str) -> list[str]:
    return [piece.strip() for piece in re.split(r"[;\n]", cell) if piece.strip()]


def _no_choice(parts: Sequence[Part], text: str) -> BadContent:
    other = next((part.key for part in parts if isinstance(part, Option) and part.other), None)
    as_typed = f" For typed text write {quoted(f'{other}: {text}')}." if other else ""
    return BadContent(f"there is no choice {quoted(text)}.{suggestion(text, (part.key for part in parts))}{as_typed}")
