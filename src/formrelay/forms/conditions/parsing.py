"""Saving a condition: each name is tied to a part, and a comparison that could never work is refused."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.base.limits import Limits
from formrelay.forms.conditions.comparing import TEMPORAL, read_moment
from formrelay.forms.conditions.domains import Domains
from formrelay.forms.conditions.model import COMPLETED, Check, Condition, Connective, Mention, Number, Steps, Text
from formrelay.forms.conditions.names import Names, has_part
from formrelay.forms.conditions.syntax import Quantified, Written, WrittenSteps, read_steps, refusal, span, unquote
from formrelay.forms.conditions.text import regular_size
from formrelay.forms.model import Form, Reference
from formrelay.forms.values import EXPECTED, as_decimal

if TYPE_CHECKING:
    from lark import Token

# A few characters, such as \pL{200}, can compile to a vast program, which every submission would have to run.
_MAX_PATTERN_SIZE = 500_000
_NEGATED = ("<>", "!=")


def parse_condition(text: str, form: Form, limits: Limits, earlier: Sequence[Form] = ()) -> Condition:
    """Read a condition for a form's newest version. It may also name parts of the `earlier` ones, newest first."""
    written = read_steps(text, limits)
    return Condition(text, _Binder(form, earlier).steps(written, ())) if written else Condition()


@contextmanager
def _at(token: "Token") -> Iterator[None]:
    try:
        yield
    except BadContent as error:
        raise refusal(span(token)[0], error) from None


class _Binder:
    def __init__(self, form: Form, earlier: Sequence[Form]) -> None:
        self._names = Names(form, earlier)
        self._versions = [Domains(each) for each in (form, *earlier)]
        self._pattern_size = 0

    def steps(self, written: WrittenSteps, within: tuple[str, ...]) -> Steps:
        steps: list[Check | Connective] = []
        for step in written:
            if isinstance(step, str):
                steps.append(step)
            elif isinstance(step, Quantified):
                repeat = self._repeat(step.word, step.repeat, within)
                inner = self.steps(step.inner, (*within, repeat.reference.question))
                steps.append(Check(repeat, quantifier="ANY" if step.word.upper() == "ANY" else "ALL", inner=inner))
            else:
                steps.append(self._count(step, within) if step[0].type == "COUNT" else self._check(step, within))
                if len(step) > 1 and step[-2] in _NEGATED:
                    steps.append("NOT")
        return tuple(steps)

    def _check(self, written: Written, within: tuple[str, ...]) -> Check:
        subject = self._mention(written[0], within)
        if len(written) == 1:
            return Check(subject)
        name, sign, token = written
        operator = _operator(sign)
        if token.type == "TEXT" and operator == "==" and not unquote(token).strip():
            return Check(subject, operator, Text("", *span(token)))
        other = self._mention(token, within) if token.type == "NAME" else None
        if operator == "RLIKE":
            with _at(token):
                self._pattern_size += regular_size(unquote(token))
                if self._pattern_size > _MAX_PATTERN_SIZE:
                    raise BadContent("the patterns are too large to run. Use fewer, or smaller counts in {braces}.")
        # A comparison is kept if it could work in any version. If not, the newest says why.
        refusals = []
        for domains in self._having(subject.reference):
            comparison = _Comparison(domains, self._having(other.reference)[0] if other else domains)
            try:
                return Check(subject, operator, comparison.operand(name, subject.reference, operator, token, other))
            except BadContent as error:
                refusals.append(error)
        raise refusals[0]

    def _count(self, written: Written, within: tuple[str, ...]) -> Check:
        word, name, sign, token = written
        repeat = self._repeat(word, name, within)
        if token.type == "NUMBER":
            with _at(token):
                return Check(repeat, _operator(sign), _number(str(token)), "COUNT")
        other = self._mention(token, within)
        if all(each.of(other.reference).kinds.issubset(TEMPORAL) for each in self._having(other.reference)):
            raise refusal(span(token)[0], f"COUNT is a number, but {quoted(token)} does not hold one.")
        return Check(repeat, _operator(sign), other, "COUNT")

    def _repeat(self, word: "Token", name: "Token", within: tuple[str, ...]) -> Mention:
        repeat = self._mention(name, within)
        if all(each.of(repeat.reference).kinds for each in self._having(repeat.reference)):
            raise refusal(span(name)[0], f"{word.upper()} needs a repeat, and {quoted(name)} is not one.")
        return repeat

    def _mention(self, token: "Token", within: tuple[str, ...]) -> Mention:
        with _at(token):
            reference = self._names.resolve(str(token), within)
            self._refuse_pairing(token, reference, within)
            return Mention(reference, *span(token))

    def _refuse_pairing(self, name: str, reference: Reference, within: tuple[str, ...]) -> None:
        """Refuse to pair each entry of one repeat with each of another, which would cost their product."""
        form = self._having(reference)[0].form
        question = form.by_stable_key.get(reference.question)
        repeats = [form.by_stable_key[key] for key in within if key in form.by_stable_key]
        holding = [repeat for repeat in repeats if question and form.is_inside(question, repeat)]
        if holding and holding[-1] is not repeats[-1] and not form.is_inside(repeats[-1], holding[-1]):
            raise BadContent(
                f"{quoted(name)} is in the repeat {quoted(holding[-1].key)}, and {quoted(repeats[-1].key)} is not, so "
                f"their entries cannot be paired. Move this check out of the parentheses of {quoted(repeats[-1].key)}."
            )

    def _having(self, reference: Reference) -> list[Domains]:
        return [domains for domains in self._versions if has_part(domains.form, reference)]


class _Comparison:
    """Checks a comparison against what its two sides can hold."""

    def __init__(self, subjects: Domains, others: Domains) -> None:
        self._domains = subjects
        self._others = others

    def operand(
        self, name: "Token", subject: Reference, operator: str, token: "Token", other: Mention | None
    ) -> Mention | Number | Text:
        kinds = _kinds(name, subject, self._domains)
        other_kinds = _kinds(token, other.reference, self._others) if other else set()
        with _at(token):
            if other:
                _check_pair(name, kinds, token, other_kinds)
                _check_pair(token, other_kinds, name, kinds)
                return other
            if token.type == "TEXT":
                return self._text(name, subject, operator, token)
            if temporal := _temporal(kinds):
                raise _not_a_moment(name, temporal[0], f"the number {token[:80]}")
            return _number(str(token))

    def _text(self, name: str, reference: Reference, operator: str, token: "Token") -> Text:
        text = unquote(token)
        if operator in ("LIKE", "RLIKE"):
            return Text(text, *span(token))
        if reference == COMPLETED and text.strip() not in ("0", "1"):
            raise BadContent(f"Completed is 1 or 0, and never {quoted(text)}.")
        kinds = _temporal(self._domains.of(reference).kinds)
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


def _operator(sign: str) -> str:
    return "==" if sign in ("=", *_NEGATED) else sign.upper()


def _kinds(name: "Token", reference: Reference, domains: Domains) -> set[str]:
    if kinds := domains.of(reference).kinds:
        return kinds
    message = f"{quoted(name)} is a repeat and has no value. Use it alone, or compare one of its questions."
    raise refusal(span(name)[0], f"{message} For the number of its entries, write COUNT({name}).")


def _temporal(kinds: set[str]) -> list[str]:
    """The kinds of date and time box among `kinds`, if there is nothing else."""
    return sorted(kinds) if kinds.issubset(TEMPORAL) else []


def _check_pair(name: str, kinds: set[str], other_name: str, other_kinds: set[str]) -> None:
    temporal = _temporal(kinds)
    fitting = {"text", *temporal, *(("date", "datetime") if set(temporal) - {"time"} else ())}
    if temporal and fitting.isdisjoint(other_kinds):
        raise BadContent(f"{quoted(name)} holds a {temporal[0]}, but {quoted(other_name)} does not.")


def _number(digits: str) -> Number:
    if as_decimal(digits) is None:
        raise BadContent(f"the exponent of {quoted(digits)} is too large.")
    return Number(digits)


def _not_a_moment(name: str, kind: str, got: str) -> BadContent:
    expected = next(example for box_input, example in EXPECTED.items() if box_input == kind)
    return BadContent(f"{quoted(name)} holds a {kind}. Expected {expected}, in quotes, but got {got}.")
