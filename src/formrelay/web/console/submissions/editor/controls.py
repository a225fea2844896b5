"""Chooses a control for each part of a draft. A page grows with the answers, but only up to a limit with the form."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, cast
from urllib.parse import urlencode

from msgspec import Struct, field

from formrelay.forms.answers import Answers, File, choice_key, in_form_order
from formrelay.forms.fields import undeclared_column
from formrelay.forms.model import PICK_MANY_TYPES, PICK_ONE_TYPES, BoxInput, Column, Form, Option, Question, question_at
from formrelay.forms.uploads import Upload
from formrelay.reports.content import Attachment, attachment
from formrelay.reports.wording import Wording
from formrelay.web.console.submissions.editor.boxes import Box, box_for
from formrelay.web.console.submissions.editor.drafts import Entry, Removed
from formrelay.web.console.submissions.editor.fields import CHECKED, ROOT, name_of, packed, token

_MOST_RADIOS = 12
_MOST_TICKS = 40
_MOST_IN_MENU = 300
_MOST_CELLS = 1000
_MOST_OFFERED = 15_000  # on one page. After that, choices are searched for

Kind = Literal[
    "level", "box", "radios", "checkboxes", "menu", "ranking", "checkbox", "rows", "matrix", "files", "repeat"
]


class Offer(Struct):
    value: str
    text: str
    chosen: bool
    note: str = ""
    typed: "Control | None" = None


class KeptFile(Struct):
    value: str
    shown: Attachment
    removed: bool


class Control(Struct):
    kind: Kind
    name: str
    place: str  # as the checker spells it
    label: str
    value: Any = None  # its part of the draft
    question: Question | None = None  # if it is all of one
    undeclared: bool = False
    hidden: dict[str, str] = field(default_factory=dict)  # helper fields
    box: Box | None = None
    offers: list[Offer] = field(default_factory=list)
    finder: str = ""  # the query that searches for more offers, or for more rows
    parts: list["Control"] = field(default_factory=list)  # questions, entries, rows or cells
    files: list[KeptFile] = field(default_factory=list)
    chosen_files: list[str] = field(default_factory=list)
    heading: str = ""  # of the group that a question is in
    hint: str = ""
    fault: str = ""
    may_stay_blank: bool = False  # it is required, so the person is asked to confirm that
    stays_blank: bool = False


class Layout:
    def __init__(self, form: Form, draft: Answers) -> None:
        self._offers_left = _MOST_OFFERED
        self.root = self._level(form, draft, Control("level", ROOT, "answers", ""), Wording(form, draft))

    def _level(self, level: Form | Question, answers: Answers, control: Control, wording: Wording) -> Control:
        for key in _keys(control, level.question_positions, answers):
            question = question_at(level, key)
            part = _part(
                control, key, wording.question(question), answers.get(key), key not in level.question_positions
            )
            part.question, part.heading = question, wording.heading(question)
            self._answer(question, part, wording)
            if question.type != "REPEAT":
                _reword_parts(part, partial(wording.text, question=question))
        return control

    def _answer(self, question: Question, control: Control, wording: Wording) -> None:
        if question.type in PICK_ONE_TYPES or question.type in PICK_MANY_TYPES:
            several, menu = question.type in PICK_MANY_TYPES, question.type == "DROPDOWN"
            self._choices(control, question.options, question.option_positions, _finder(question), several, menu)
        elif question.type == "RANKING":
            self._choices(control, question.options, question.option_positions, _finder(question), several=True)
            ranks = {token(key): rank for rank, key in enumerate(control.value or ())}
            control.kind = "ranking"
            control.offers.sort(key=lambda offer: ranks.get(offer.value, len(ranks)))
        elif question.type in ("LOOKUP", "MULTIPLE_LOOKUP"):
            _lookup(question, control)
        elif question.type == "FILE_UPLOAD":
            _files(control)
        elif question.type == "REPEAT":
            control.kind = "repeat"
            for index, answers in enumerate(control.value or ()):
                entry = Entry.at(index, answers)
                name, label = name_of(control.name, entry.id), f"{control.label} {index + 1}"
                part = Control("level", name, f"{control.place}[{index}]", label, entry.id)
                if entry.origin is not None:
                    part.hidden["origin"] = packed(entry.origin)
                control.parts.append(self._level(question, entry, part, wording.inside(question, entry, index + 1)))
        elif question.type == "MATRIX":
            self._rows(question, control, self._cells)
            control.kind = "matrix"
        elif question.options:
            self._rows(question, control, self._rating if question.type == "RATE_SCALE" else self._box_row)
        elif question.type == "RATE_SCALE":
            self._rating(question, None, control)
        else:
            _box(control, question.input, lines=question.type == "MULTI_LINE")

    def _choices(
        self,
        control: Control,
        parts: Sequence[Option | Column],
        positions: dict[str, int],
        finder: str,
        several: bool = False,
        menu: bool = False,
    ) -> None:
        value = control.value
        chosen = {choice_key(each): each for each in (value if isinstance(value, list) else [value] if value else [])}
        if not several and len(chosen) > 1:
            several, control.hint = True, "This takes one answer, but several came. Keep them all, or just one."
        if len(parts) > min(_MOST_TICKS if several else _MOST_IN_MENU, max(self._offers_left, 2)):
            control.kind, control.finder = "checkboxes" if several else "radios", finder
            keys = in_form_order(chosen, positions)
        else:
            control.kind = "checkboxes" if several else "menu" if menu or len(parts) > _MOST_RADIOS else "radios"
            keys = [*positions, *(key for key in chosen if key not in positions)]
        self._offers_left -= len(keys)
        for key in keys:
            part, choice = parts[positions[key]] if key in positions else None, chosen.get(key)
            offer = Offer(token(key), part.text if part else key, key in chosen, "" if part else "not in the form")
            if isinstance(choice, dict) or (isinstance(part, Option) and part.other):
                typed = choice[key] if isinstance(choice, dict) else ""
                offer.typed = Control("box", name_of(control.name, key), "", offer.text, box=box_for(typed, "text"))
            control.offers.append(offer)

    def _rows(
        self, question: Question, control: Control, lay_out: Callable[[Question, Option | None, Control], None]
    ) -> None:
        positions, rows = question.option_positions, control.value or {}
        control.kind = "rows"
        if len(positions) * max(len(question.columns), 1) > _MOST_CELLS:
            keys = in_form_order(rows, positions)
            control.hidden["keys"], control.finder = packed(keys), _finder(question)
        else:
            keys = _keys(control, positions, rows)
        for key in keys:
            option = question.options[positions[key]] if key in positions else None
            lay_out(question, option, _part(control, key, option.text if option else key, rows.get(key), not option))

    def _rating(self, question: Question, option: Option | None, control: Control) -> None:
        self._choices(control, question.columns, question.column_positions, _finder(question, column=""))

    def _box_row(self, question: Question, option: Option | None, control: Control) -> None:
        _box(control, option.input if option else "text", lines=question.type == "MULTI_LINE")

    def _cells(self, question: Question, option: Option | None, row: Control) -> None:
        positions, cells = question.column_positions, row.value or {}
        row.kind = "rows"
        for key in _keys(row, positions, cells):
            value = cells.get(key)
            column = question.columns[positions[key]] if key in positions else undeclared_column(key, value)
            cell = _part(row, key, column.text, value, key not in positions)
            if cell.undeclared:
                cell.hidden["input"] = column.input
            if column.input == "checkbox":
                untidy = value if isinstance(value, str) else ""
                cell.kind, cell.offers = "checkbox", [Offer(token(untidy) or CHECKED, untidy, bool(value))]
            elif column.input == "dropdown" or column.input == "listbox":
                finder, several = _finder(question, column=key), column.input == "listbox"
                self._choices(cell, column.options, column.option_positions, finder, several, menu=True)
            else:
                _box(cell, column.input)


def _reword_parts(control: Control, say: Callable[[str], str]) -> None:
    """Give a question's choices, rows and cells the texts that the respondent saw. What the form lacks stays as is."""
    for offer in control.offers:
        if not offer.note:
            offer.text = say(offer.text) or offer.text
    for part in control.parts:
        if not part.undeclared:
            part.label = say(part.label) or part.label
        _reword_parts(part, say)


def _keys(control: Control, positions: dict[str, int], given: dict[str, Any]) -> list[str]:
    keys = [*positions, *(key for key in given if key not in positions)]
    if len(keys) > len(positions):
        control.hidden["keys"] = packed(keys)
    return keys


def _part(parent: Control, key: str, label: str, value: Any, undeclared: bool) -> Control:
    part = Control("box", name_of(parent.name, key), f"{parent.place}.{key}", label, value, undeclared=undeclared)
    parent.parts.append(part)
    return part


def _finder(question: Question, **column: str) -> str:
    return urlencode({"question": question.key, **column})


def _box(control: Control, box_input: BoxInput, *, lines: bool = False) -> None:
    control.box = box_for(control.value or "", box_input, lines=lines and box_input == "text")


def _lookup(question: Question, control: Control) -> None:
    several = question.type == "MULTIPLE_LOOKUP"
    control.kind, control.finder = "checkboxes" if several else "radios", _finder(question)
    for each in (control.value or []) if several else filter(None, [control.value]):
        note = "" if each["id"] == each["name"] else each["id"]
        control.offers.append(Offer(f"{token(each['id'])} {token(each['name'])}", each["name"], True, note))


def _files(control: Control) -> None:
    control.kind = "files"
    for each in control.value or ():
        if isinstance(each, Upload):
            control.chosen_files.append(each.name)
        else:
            file = cast(File, each.file if isinstance(each, Removed) else each)
            control.files.append(KeptFile(packed(file), attachment(file), isinstance(each, Removed)))
