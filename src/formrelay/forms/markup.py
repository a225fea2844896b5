"""The Markdown and HTML in the texts of forms for phones."""

import html
import re

from formrelay.base.caches import cached_by_text
from formrelay.forms.groups import NO_LABEL
from formrelay.forms.model import Form

# Phones show a few marks of Markdown and HTML, by rules of their own: `#Title` is a heading, and a list is not one.
_MARKUP = [
    (re.compile(r"<br\s*/?>|</(?:p|div|li|h[1-6])>", re.IGNORECASE), "\n"),
    (
        re.compile(
            r"</?(?:span|font|[biuap]|em|strong|small|big|su[bp]|div|center|h[1-6]|[uo]l|li|img|hr)(?:\s[^<>]*)?/?>",
            re.IGNORECASE,
        ),
        "",
    ),
    (re.compile(r"^ *#{1,6} *(?=[^\s#])", re.MULTILINE), ""),
    (re.compile(r"\[([^\[\]]+)\]\([^()\s]+\)"), r"\1"),
    (re.compile(r"(?<!\\)\*\*(?=[^\s*]|\*\w)((?:[^*]|\*(?!\*))+\*?)\*\*"), r"\1"),
    (re.compile(r"(?<![\\\w])__([^_]+(?:_[^_]+)*)__(?!\w)"), r"\1"),
    (re.compile(r"(?<![\\\w*])\*([^\s*][^*\n]*)(?<![\s\\])\*"), r"\1"),
    (re.compile(r"(?<![\\\w{])_([^\s_][^_\n]*(?:(?<=\w)_(?=[^\W_])[^_\n]+){0,20})(?<![\s\\])_(?![\w}])"), r"\1"),
    (re.compile(r"\\([\\*_#])"), r"\1"),
]
_ENTITY = re.compile(r"&#?\w+;")


def without_markup(form: Form, text: str) -> str:
    """One of a form's texts as people read it. In formrelay's own forms and in SurveyJS, such marks are just text."""
    return text if form.source in ("json", "surveyjs") else _plain(text)


@cached_by_text
def _plain(text: str) -> str:
    for pattern, replacement in _MARKUP:
        text = pattern.sub(replacement, text)
    return "" if text == NO_LABEL else _ENTITY.sub(lambda found: html.unescape(found[0]), text).strip()
