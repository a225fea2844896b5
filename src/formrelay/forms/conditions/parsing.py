"""Saving a condition: each name is tied to a part, and a comparison that could never work is refused."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.base.limits import Limits
from formrelay.forms.conditions.comparing import TEMPORAL, read_moment
from formrelay.forms.conditions.domains import Domains
from formrelay.forms.conditions.model import COMPLETED, Check, Condition, Connective, Mention, Number, Text
from formrelay.forms.conditions.names import Names
from formrelay.forms.conditions.syntax import Written, read_steps, refusal, span, unquote
from formrelay.forms.conditions.text import regular_size
from formrelay.forms.model import Form, Reference
from formrelay.forms.values import EXPECTED, as_decimal

if TYPE_CHECKING:
    from lark import Token

# A few characters, such as \pL{200}, can compile to a vast program, which every submission would have to run.
_MAX_PATTERN_SIZE = 500_000
_NEGATED = ("<>", "!=")


def parse_condition(text: str, form: Form, limits: Limits) -> Condition:
    written = read_steps(text, limits)
    if not written:
        return Condition()
    binder = _Binder(form)
    steps: list[Check | Connective] = []
    for step in written:
        if isinstance(step, str):
            steps.append(step)
            continue
        steps.append(binder.check(step))
        if len(step) > 1 and step[1] in _NEGATED:
            steps.append("NOT")
    return Condition(text, tuple(steps))


@contextmanager
def _at(token: "Token") -> Iterator[None]:
    try:
        yield
    except BadContent as error:
        raise refusal(span(token)[0], error) from None


class _Binder:
    def __init__(self, form: Form) -> None:
        self._names = Names(form)
        self._domains = Domains(form)
        self._pattern_size = 0

    def check(self, written: Written) -> Check:
        subject = self._mention(written[0])
        if len(written) == 1:
            return Check(subject)
        name, sign, token = written
        operator = "==" if sign in ("=", *_NEGATED) else sign.upper()
        if token.type == "TEXT" and operator == "==" and not unquote(token).strip():
            return Check(subject, operator, Text("", *span(token)))
        self._refuse_repeat(name, subject.reference)
        if token.type == "NAME":
            other = self._mention(token)
            self._refuse_repeat(token, other.reference)
            with _at(token):
                self._check_pair(name, subject.reference, token, other.reference)
                self._check_pair(token, other.reference, name, subject.reference)
            return Check(subject, operator, other)
        with _at(token):
            if token.type == "NUMBER":
                return Check(subject, operator, self._number(name, subject.reference, str(token)))
            return Check(subject, operator, self._text(name, subject.reference, operator, token))

    def _mention(self, token: "Token") -> Mention:
        with _at(token):
            return Mention(self._names.resolve(str(token)), *span(token))

    def _refuse_repeat(self, name: "Token", reference: Reference) -> None:
        if not self._domains.of(reference).kinds:
            message = f"{quoted(name)} is a repeat and has no value. Use it alone, or compare one of its questions."
            raise refusal(span(name)[0], message)

    def _temporal_kinds(self, reference: Reference) -> list[str]:
        """The kinds of date and time box that a reference covers, if it covers nothing else."""
        kinds = self._domains.of(reference).kinds
        return sorted(kinds) if kinds.issubset(TEMPORAL) else []

    def _check_pair(self, name: str, reference: Reference, other_name: str, other: Reference) -> None:
        kinds = self._temporal_kinds(reference)
        fitting = {"text", *kinds, *(("date", "datetime") if set(kinds) - {"time"} else ())}
        if kinds and fitting.isdisjoint(self._domains.of(other).kinds):
            raise BadContent(f"{quoted(name)} holds a {kinds[0]}, but {quoted(other_name)} does not.")

    def _number(self, name: str, reference: Reference, digits: str) -> Number:
        if kinds := self._temporal_kinds(reference):
            raise _not_a_moment(name, kinds[0], f"the number {digits[:80]}")
        if as_decimal(digits) is None:
            raise BadContent(f"the exponent of {quoted(digits)} is too large.")
        return Number(digits)

    def _text(self, name: str, reference: Reference, operator: str, token: "Token") -> Text:
        text = unquote(token)
        if operator in ("LIKE", "RLIKE"):
            self._pattern_size += regular_size(text) if operator == "RLIKE" else 0
            if self._pattern_size > _MAX_PATTERN_SIZE:
                raise BadContent("the patterns are too large to run. Use fewer, or smaller counts in {braces}.")
            return Text(text, *span(token))
        if reference == COMPLETED and text.strip() not in ("0", "1"):
            raise BadContent(f"Completed is 1 or 0, and never {quoted(text)}.")
        kinds = self._temporal_kinds(reference)
        if kinds and all(read_moment(text, kind) is None for kind in kinds):
            raise _not_a_moment(name, kinds[0], quoted(text))
        if operator != "==":
            return Text(text, *span(token))
        domain, keys = self._domains.of(reference), self._domains.choices_named(reference, text)
        if domain.is_closed and not keys:
            valid = (each for choice in domain.choices for each in (choice.text, choice.key))
            raise BadContent(f"{quoted(name)} has no option {quoted(text)}.{suggestion(text.strip(), valid)}")
        sure = len(keys) == 1 and not domain.spans_columns
        return Text(text, *span(token), choice=min(keys) if sure else None)


def _not_a_moment(name: str, kind: str, got: str) -> BadContent:
    expected = next(example for box_input, example in EXPECTED.items() if box_input == kind)
    return BadContent(f"{quoted(name)} holds a {kind}. Expected {expected}, in quotes, but got {got}.")
