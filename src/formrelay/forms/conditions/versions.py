"""Shows a saved condition in another version of its form, and finds the parts that a version takes from it."""

import re
from collections.abc import Iterator, Sequence

from formrelay.base.errors import quoted
from formrelay.forms.conditions.domains import Domains
from formrelay.forms.conditions.model import Check, Condition, Mention, Text, each_check
from formrelay.forms.conditions.names import Names, has_part
from formrelay.forms.conditions.syntax import LETTER, quote
from formrelay.forms.model import Form, Reference


def show_condition(condition: Condition, form: Form, earlier: Sequence[Form] = ()) -> str:
    """The condition as its user wrote it, changed only where a name would mean something else in `form`."""
    text, pieces, done = condition.text, [], 0
    for start, end, spelling in _spellings(condition, form, earlier):
        if spelling != text[start:end]:
            # Backticks need no space to part them from a keyword, but the word that replaces them does.
            before = " " if re.match(LETTER, text[start - 1 : start]) else ""
            after = " " if re.match(LETTER, text[end : end + 1]) else ""
            pieces += [text[done:start], before, spelling, after]
            done = end
    return "".join(pieces) + text[done:]


def _spellings(condition: Condition, form: Form, earlier: Sequence[Form]) -> Iterator[tuple[int, int, str]]:
    names, domains = Names(form, earlier), Domains(form)
    for check, within in each_check(condition.steps):
        for mention in _mentions(check):
            written = condition.text[mention.start : mention.end]
            yield mention.start, mention.end, names.spell(mention.reference, written, within)
        subject, operand = check.subject.reference, check.operand
        if isinstance(operand, Text) and operand.choice is not None and has_part(form, subject):
            tied = {operand.choice}
            if domains.choices_named(subject, operand.text) != tied:
                texts = (choice.text for choice in domains.of(subject).choices if choice.key in tied)
                sure = (text for text in (*tied, *texts) if domains.choices_named(subject, text) == tied)
                yield operand.start, operand.end, quote(next(sure, operand.choice), '"')


def used_parts(condition: Condition) -> list[Reference]:
    return list(dict.fromkeys(mention.reference for check in condition.checks for mention in _mentions(check)))


def dropped_parts(condition: Condition, before: Form, after: Form) -> list[str]:
    """The names of the parts that a condition uses in `before` and cannot in `after`. A compared option counts."""
    names, old, new = Names(before), Domains(before), Domains(after)
    parts = (part for part in used_parts(condition) if has_part(before, part) and not has_part(after, part))
    dropped = [names.spell(part) for part in parts]
    for check in condition.checks:
        subject, operand = check.subject.reference, check.operand
        if not has_part(before, subject) or not has_part(after, subject):
            continue
        if check.quantifier and new.of(subject).kinds and not old.of(subject).kinds:
            dropped.append(f"the repeat {names.spell(subject)}")
        compared = operand if check.operator == "==" and isinstance(operand, Text) and operand.text else None
        if compared and _can_equal(old, subject, compared) and not _can_equal(new, subject, compared):
            dropped.append(f"option {quoted(compared.choice or compared.text)} of {names.spell(subject)}")
    return list(dict.fromkeys(dropped))


def _can_equal(domains: Domains, subject: Reference, text: Text) -> bool:
    keys = domains.choices_named(subject, text.choice or text.text)
    return text.choice in keys if text.choice else bool(keys) or not domains.of(subject).is_closed


def _mentions(check: Check) -> list[Mention]:
    return [each for each in (check.subject, check.operand) if isinstance(each, Mention)]
