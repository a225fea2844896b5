"""The values that a reference can have, according to the form alone."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from formrelay.forms.conditions.comparing import CHOICE_TYPES
from formrelay.forms.conditions.text import fold
from formrelay.forms.model import BOX_TYPES, Column, Form, Option, Question, Reference


class Domain(NamedTuple):
    """The kinds of value, and the choices, that one reference can have."""

    kinds: set[str]  # the `input` of each box, "choice", and "text" for whatever else holds text. A repeat has none
    choices: Sequence[Option | Column] = ()
    spans_columns: bool = False  # then a key may not identify a choice: each matrix column has its own keys

    @property
    def is_closed(self) -> bool:
        return self.kinds == {"choice"}


class Domains:
    """A cache of a form's domains, since a condition may name a question with many options many times."""

    def __init__(self, form: Form) -> None:
        self.form = form
        self._domains: dict[Reference, Domain] = {}
        self._keys_by_text: dict[tuple[str, str | None], dict[str, set[str]]] = {}

    def of(self, reference: Reference) -> Domain:
        if reference not in self._domains:
            question = self.form.by_stable_key.get(reference.question)
            self._domains[reference] = _domain(question, reference) if question else Domain({"number"})
        return self._domains[reference]

    def choices_named(self, reference: Reference, text: str) -> set[str]:
        """The keys of the choices that have `text` as their key or their text."""
        holder = reference.question, reference.column
        if holder not in self._keys_by_text:
            keys = self._keys_by_text[holder] = {}
            for choice in self.of(reference).choices:
                for name in (choice.key, choice.text):
                    keys.setdefault(fold(name), set()).add(choice.key)
        return self._keys_by_text[holder].get(fold(text), set())


def _domain(question: Question, reference: Reference) -> Domain:
    options = question.options
    if reference.option is not None:
        options = (options[question.option_positions[reference.option]],)
    if question.type in CHOICE_TYPES:
        return Domain(_choice_kinds(options), question.options)
    if question.type in BOX_TYPES:
        return Domain({option.input for option in options} or {question.input})
    match question.type:
        case "RATE_SCALE":
            return Domain({"choice"}, question.columns)
        case "MATRIX" if reference.column is not None:
            return _cells([question.columns[question.column_positions[reference.column]]])
        case "MATRIX":
            return _cells(question.columns)._replace(spans_columns=True)
        case "RANKING":
            return Domain({"number"})
        case "REPEAT":
            return Domain(set())
    return Domain({"text"})


def _cells(columns: Iterable[Column]) -> Domain:
    kinds: set[str] = set()
    choices: list[Option | Column] = []
    for column in columns:
        is_choice = column.options or column.input == "checkbox"
        kinds |= _choice_kinds(column.options) if is_choice else {column.input}
        choices += (column,) if column.input == "checkbox" else column.options
    return Domain(kinds, choices)


def _choice_kinds(options: Iterable[Option]) -> set[str]:
    return {"choice", "text"} if any(option.other for option in options) else {"choice"}
