"""Turns what the browser posted into a draft, and does what the button that was pressed asks for."""

from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

from formrelay.forms.answers import Answers, Choice, File, in_form_order
from formrelay.forms.model import PICK_MANY_TYPES, PICK_ONE_TYPES, Column, Form, Option, Question, question_at
from formrelay.web.console.submissions.editor.boxes import read_box
from formrelay.web.console.submissions.editor.drafts import Copy, Entry, Removed
from formrelay.web.console.submissions.editor.fields import CHECKED, ROOT, Posted, name_of, unpacked


class DraftReader:
    """Reads a draft from the posted fields, and applies the pressed button.

    The field `do` is `add REPEAT`, `remove ENTRY`, or `pick CONTROL KEY TEXT` with the last two as tokens.
    """

    def __init__(self, posted: Posted) -> None:
        self._posted = posted
        words = [*posted.text("do").split(" "), "", "", ""]
        self._verb, self._target, self._picked = words[0], words[1], (unquote(words[2]), unquote(words[3]))
        self.focus = self._target  # the control, or the entry, that gets the focus

    def read(self, form: Form) -> Answers:
        return self._level(form, ROOT)

    def _keys(self, name: str, declared: Iterable[str]) -> list[str]:
        listed = self._posted.text(f"{name}:keys")
        return unpacked(listed, list[str]) if listed else list(declared)

    def _level(self, level: Form | Question, name: str) -> Answers:
        keys = self._keys(name, level.question_positions)
        return {key: self._answer(question_at(level, key), name_of(name, key)) for key in keys}

    def _answer(self, question: Question, name: str) -> Any:
        if question.type in PICK_ONE_TYPES or question.type in PICK_MANY_TYPES:
            return self._choices(question, name, several=question.type in PICK_MANY_TYPES)
        match question.type:
            case "RANKING":
                return self._chosen(name, question.options, several=True)
            case "RATE_SCALE" if not question.options:
                return self._rating(question, "", name)
            case "RATE_SCALE":
                return self._rows(question, name, self._rating)
            case "MATRIX":
                return self._rows(question, name, self._cells)
            case "FILE_UPLOAD":
                return self._files(name)
            case "LOOKUP":
                return next(reversed(self._objects(name)), None)
            case "MULTIPLE_LOOKUP":
                return self._objects(name)
            case "REPEAT":
                return self._entries(question, name)
        if question.options:
            return self._rows(question, name, self._box_row)
        return read_box(self._posted, name, question.input)

    def _found(self, name: str) -> tuple[str, str] | None:
        """The key and text of the search result that was picked, or of what was typed into the search box."""
        if (self._verb, self._target) == ("pick", name):
            return self._picked
        typed = self._posted.text(f"{name}:find").strip()
        return (typed, typed) if typed else None

    def _found_key(self, name: str, parts: Iterable[Option | Column]) -> list[str]:
        if (found := self._found(name)) is None:
            return []
        named = [part.key for part in parts if found[0] in (part.key, part.text)]
        return named if len(named) == 1 else [found[0]]

    def _chosen(self, name: str, parts: Iterable[Option | Column], *, several: bool) -> list[str]:
        keys, found = [unquote(each) for each in self._posted.all(name) if each], self._found_key(name, parts)
        return list(dict.fromkeys(keys + found)) if several else found or keys

    def _choices(self, holder: Question | Column, name: str, *, several: bool) -> Choice | list[Choice] | None:
        choices: list[Choice] = []
        for key in in_form_order(self._chosen(name, holder.options, several=several), holder.option_positions):
            typed = read_box(self._posted, name_of(name, key), "text")
            choices.append({key: typed} if typed.strip() else key)
        return choices if several or len(choices) > 1 else next(iter(choices), None)

    def _rows(self, question: Question, name: str, read: Callable[[Question, str, str], Any]) -> dict[str, Any]:
        keys = self._keys(name, question.option_positions) + self._found_key(name, question.options)
        return {key: read(question, key, name_of(name, key)) for key in keys}

    def _rating(self, question: Question, key: str, name: str) -> str | None:
        return next(iter(self._chosen(name, question.columns, several=False)), None)

    def _box_row(self, question: Question, key: str, name: str) -> str:
        position = question.option_positions.get(key)
        return read_box(self._posted, name, "text" if position is None else question.options[position].input)

    def _cells(self, question: Question, row: str, name: str) -> dict[str, Any]:
        keys = self._keys(name, question.column_positions)
        return {key: self._cell(question, key, name_of(name, key)) for key in keys}

    def _cell(self, question: Question, key: str, name: str) -> Any:
        position = question.column_positions.get(key)
        column = Column(key, key) if position is None else question.columns[position]
        kind = self._posted.text(f"{name}:input") or column.input
        if kind == "checkbox":
            checked = self._posted.text(name)
            return checked == CHECKED or unquote(checked)
        if kind in ("dropdown", "listbox"):
            return self._choices(column, name, several=kind == "listbox")
        return read_box(
            self._posted, name, "text" if column.input in ("checkbox", "dropdown", "listbox") else column.input
        )

    def _objects(self, name: str) -> list[Copy]:
        tokens = (each.partition(" ") for each in self._posted.all(name) if each)
        names = {unquote(object_id): unquote(text) for object_id, _, text in tokens}
        if found := self._found(name):
            names.setdefault(*found)
        return [Copy(id=object_id, name=text) for object_id, text in names.items()]

    def _files(self, name: str) -> list[Any]:
        removed = self._posted.all(f"{name}:remove")
        stored = (Copy(unpacked(each, File)) for each in self._posted.all(name))
        marked = [Removed(file) if str(index) in removed else file for index, file in enumerate(stored)]
        return [*marked, *self._posted.files(f"{name}:add")]

    def _entries(self, repeat: Question, name: str) -> list[Entry]:
        ids = list(dict.fromkeys(self._posted.all(name)))
        if self._verb == "remove" and self._target.rpartition(".")[0] == name:
            ids, self.focus = [each for each in ids if name_of(name, each) != self._target], name
        entries = []
        for each in ids:
            origin = unpacked(text, int) if (text := self._posted.text(f"{name_of(name, each)}:origin")) else None
            entries.append(Entry(each, self._level(repeat, name_of(name, each)), origin))
        if (self._verb, self._target) == ("add", name):
            entries.append(Entry.new({}))
            self.focus = name_of(name, entries[-1].id)
        return entries
