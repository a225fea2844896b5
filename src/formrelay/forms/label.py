"""The response label: text with references in braces, such as `{site.name}: {Q3}`."""

import re
from collections.abc import Iterator
from itertools import repeat

from msgspec.structs import replace

from formrelay.base.errors import BadContent, quoted
from formrelay.forms.answers import Revision
from formrelay.forms.conditions.field_finder import FieldFinder
from formrelay.forms.conditions.names import Names, has_part
from formrelay.forms.conditions.syntax import NAME
from formrelay.forms.instance_name import instance_name
from formrelay.forms.model import Form, Reference

LABEL_LENGTH = 1024

# A doubled brace is the brace itself. An opening one that fits nothing else is a mistake.
_BRACES = re.compile(rf"\{{\{{|\}}\}}|\{{\s*(?P<name>{NAME})\s*\}}|\{{")


def bind_label(form: Form, previous: Form | None) -> Form:
    """Resolve the names in a form's label. An unchanged label keeps its earlier parts, where they still exist.

    A label that the owner set stays through each later file that has none of its own.
    """
    if previous and previous.label_by_owner and not form.label:
        return replace(form, label=previous.label, label_parts=previous.label_parts, label_by_owner=True)
    if previous is None or form.label not in (previous.label, show_label(previous)):
        return replace(form, label_parts=tuple(_parts(form, repeat(None))))
    bound = replace(form, label_parts=tuple(_parts(form, _references(previous))))
    # Publishing what was shown back is no change, so it must not make a version.
    unchanged = replace(bound, label=previous.label)
    return unchanged if show_label(unchanged) == form.label else bound


def with_owners_label(form: Form, pattern: str) -> Form:
    """A form with the label that its owner typed. A blank one leaves the form's `instance_name`, if it has one."""
    pattern = pattern if pattern.strip() else ""
    if pattern == show_label(form):
        return form
    return bind_label(replace(form, label=pattern, label_by_owner=bool(pattern)), None)


def _parts(form: Form, earlier: Iterator[Reference | None]) -> Iterator[str | Reference]:
    names, done = Names(form), 0
    for match in _BRACES.finditer(form.label):
        if match.start() > done:
            yield form.label[done : match.start()]
        done = match.end()
        try:
            yield _reference(match, form, names, next(earlier, None)) if match["name"] else _brace(match)
        except BadContent as error:
            raise BadContent(f"The label, at position {match.start() + 1}: {error}") from None
    if done < len(form.label):
        yield form.label[done:]


def _reference(match: re.Match[str], form: Form, names: Names, earlier: Reference | None) -> Reference:
    reference = earlier if earlier and has_part(form, earlier) else names.resolve(match["name"])
    question = form.by_stable_key.get(reference.question)
    if question and question.type == "REPEAT":
        raise BadContent(f"{quoted(question.key)} is a repeat and has no value. Name one of its questions.")
    return reference


def _brace(match: re.Match[str]) -> str:
    if match[0] == "{":
        raise BadContent(
            f"expected a reference in braces, such as {{Q3}}, but got {quoted(match.string[match.start() :])}. "
            "A key that is not a plain word goes in `backticks`. For a brace itself, write {{."
        )
    return match[0][0]


def _references(form: Form) -> Iterator[Reference]:
    return (part for part in form.label_parts if isinstance(part, Reference))


def show_label(form: Form) -> str:
    """The label's pattern as written, changed only where a name would mean something else in this version."""
    names, references = Names(form), _references(form)

    def respell(match: re.Match[str]) -> str:
        reference = next(references, None) if match["name"] else None
        return match[0].replace(match["name"], names.spell(reference, match["name"])) if reference else match[0]

    return _BRACES.sub(respell, form.label)


def render_label(revision: Revision) -> str:
    if not revision.form.label_parts:
        return instance_name(revision)[:LABEL_LENGTH] if revision.form.instance_name else ""
    finder, label = FieldFinder(revision), ""
    for part in revision.form.label_parts:
        label += part if isinstance(part, str) else ", ".join(field.value or "" for field in finder.fields(part))
        if len(label) >= LABEL_LENGTH:
            break
    return label[:LABEL_LENGTH]
