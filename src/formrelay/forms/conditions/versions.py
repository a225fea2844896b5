"""Shows a saved condition in another version of its form, and finds the parts that this version lacks."""

import re
from collections.abc import Iterator

from formrelay.base.errors import quoted
from formrelay.forms.conditions.domains import Domains
from formrelay.forms.conditions.model import Condition, Mention, Text
from formrelay.forms.conditions.names import Names, has_part, name_by_keys
from formrelay.forms.conditions.syntax import LETTER, quote
from formrelay.forms.model import Form


def show_condition(condition: Condition, form: Form) -> str:
    """The condition as its user wrote it, changed only where a name would mean something else in `form`."""
    text, pieces, done = condition.text, [], 0
    for start, end, spelling in _spellings(condition, form):
        if spelling != text[start:end]:
            # Backticks need no space to part them from a keyword, but the word that replaces them does.
            before = " " if re.match(LETTER, text[start - 1 : start]) else ""
            after = " " if re.match(LETTER, text[end : end + 1]) else ""
            pieces += [text[done:start], before, spelling, after]
            done = end
    return "".join(pieces) + text[done:]


def _spellings(condition: Condition, form: Form) -> Iterator[tuple[int, int, str]]:
    names, domains = Names(form), Domains(form)
    for check in condition.checks:
        for mention in (check.subject, check.operand):
            if isinstance(mention, Mention):
                written = condition.text[mention.start : mention.end]
                yield mention.start, mention.end, names.spell(mention.reference, written)
        subject, operand = check.subject.reference, check.operand
        if isinstance(operand, Text) and operand.choice is not None and has_part(form, subject):
            tied = {operand.choice}
            if domains.choices_named(subject, operand.text) != tied:
                texts = (choice.text for choice in domains.of(subject).choices if choice.key in tied)
                sure = (text for text in (*tied, *texts) if domains.choices_named(subject, text) == tied)
                yield operand.start, operand.end, quote(next(sure, operand.choice), '"')


def missing_part(condition: Condition, form: Form) -> str | None:
    """The name of a part that the condition uses and this version lacks. An option that it compares with counts."""
    domains = Domains(form)
    for check in condition.checks:
        for mention in (check.subject, check.operand):
            if isinstance(mention, Mention) and not has_part(form, mention.reference):
                return name_by_keys(mention.reference)
        subject, operand = check.subject.reference, check.operand
        if check.operator != "==" or not isinstance(operand, Text) or not operand.text:
            continue
        keys = domains.choices_named(subject, operand.choice or operand.text)
        if operand.choice not in keys if operand.choice else domains.of(subject).is_closed and not keys:
            return f"option {quoted(operand.choice or operand.text)} of {name_by_keys(subject)}"
    return None
