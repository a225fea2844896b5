"""Works out an XLSForm's `instance_name` from a revision's answers.

The name that the phone wrote into its record is not used: it would still show an answer that was corrected or erased
since, or that a destination's `only` leaves out.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from lxml import etree

from formrelay.base.caches import cached_by_text
from formrelay.forms.answers import Revision, choice_key, each_answer
from formrelay.forms.model import Question

REFERENCE = re.compile(r"\$\{([^${}]+)\}")

_TEXT_OR_REFERENCE = re.compile(rf"""('[^']*'|"[^"]*")|{REFERENCE.pattern}""")
_CHOICE_NAME = re.compile(r"""jr:choice-name\(([^,()]*),\s*['"]\s*\$\{([^${}]+)\}\s*['"]\s*\)""")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_DATE_PART = re.compile("%(.)")
_UNPADDED = {"n": "month", "e": "day", "h": "hour"}
_LONGEST = 1024  # of one answer or result, so that a formula's cost does not follow the size of the answers


def instance_name(revision: Revision) -> str:
    """The formula's result. If it needs what only a phone has, such as `pulldata()`, the answers that it names."""
    formula = revision.form.instance_name
    answers = etree.Element("answers")
    paths = list(dict.fromkeys(REFERENCE.findall(formula)))
    shown: dict[str, list[str]] = {path: [] for path in paths}
    for question, value in each_answer(revision.form, revision.answers):
        if (path := question.path or "") in shown:
            number = paths.index(path)
            for written, text in _values(question, value):
                element = etree.SubElement(answers, f"a{number}", text=_NOT_IN_XML.sub("\ufffd", text[:_LONGEST]))
                element.text = _NOT_IN_XML.sub("\ufffd", written[:_LONGEST])
                shown[path].append(text[:_LONGEST])
    with suppress(etree.XPathError, ValueError, TypeError, OverflowError):
        return str(_compiled(formula)(answers)).strip()
    return " ".join(text for texts in shown.values() for text in texts if text)


def _values(question: Question, value: Any) -> list[tuple[str, str]]:
    """An answer as a phone holds it, and as people read it. A repeat has one for each entry."""
    if question.type == "REPEAT":
        return [("", "")] * len(value)
    if question.type == "FILE_UPLOAD":
        return [(file["name"], file["name"]) for file in value]
    if not question.options:
        return [(str(value), str(value))]
    keys = [choice_key(each) for each in (value if isinstance(value, list) else [value])]
    positions = question.option_positions
    texts = (question.options[positions[key]].text if key in positions else key for key in keys)
    return [(" ".join(keys), ", ".join(texts))]


@cached_by_text
def _compiled(formula: str) -> etree.XPath:
    nodes = {path: f"/answers/a{number}" for number, path in enumerate(dict.fromkeys(REFERENCE.findall(formula)))}
    formula = _CHOICE_NAME.sub(lambda found: f"string({nodes[found[2]]}/@text)", formula)
    formula = _TEXT_OR_REFERENCE.sub(lambda found: found[1] or f" {nodes[found[2]]} ", formula)
    if "[" in _TEXT_OR_REFERENCE.sub("", formula):
        raise ValueError("Nested predicates can take exponential time, and most search lists that only a phone has.")
    extensions = {(None, name): _without_context(function) for name, function in _FUNCTIONS.items()}
    return etree.XPath(f"string({formula})", extensions=extensions, regexp=False)


def _without_context(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *arguments: function(*arguments)


def _texts(value: Any) -> list[str]:
    if isinstance(value, list):
        return [each if isinstance(each, str) else each.text or "" for each in value]
    if isinstance(value, bool):
        return [str(value).lower()]
    return [f"{value:.15g}".replace("nan", "") if isinstance(value, float) else value]


def _text(value: Any) -> str:
    return next(iter(_texts(value)), "")


def _join(separator: Any, *values: Any) -> str:
    return _text(separator).join(text for value in values for text in _texts(value)[:_LONGEST])[:_LONGEST]


def _format_date(value: Any, pattern: Any) -> str:
    if not _text(value):
        return ""
    moment = datetime.fromisoformat(_text(value))

    def part(found: re.Match[str]) -> str:
        if found[1] in _UNPADDED:
            return str(getattr(moment, _UNPADDED[found[1]]))
        return f"{moment:%f}"[:3] if found[1] == "3" else moment.strftime(found[0])

    return _DATE_PART.sub(part, _text(pattern))


# What ODK adds to XPath, as far as a name needs it. libxml2 has the rest.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "concat": lambda *values: _join("", *values),
    "join": _join,
    "if": lambda test, yes, no: yes if test else no,
    "coalesce": lambda first, second: _text(first) or _text(second),
    "once": lambda value: value,
    "date": lambda value: _text(value)[:10],
    "int": lambda value: float(int(float(_text(value)))) if _text(value) else "",
    "substr": lambda value, start, end=str(_LONGEST): _text(value)[int(_text(start)) : int(_text(end))],
    "selected": lambda value, key: _text(key).strip() in _text(value).split(),
    "selected-at": lambda value, index: "".join(_text(value).split()[int(_text(index)) :][:1]),
    "format-date": _format_date,
    "format-date-time": _format_date,
}
