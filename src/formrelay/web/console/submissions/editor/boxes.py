"""The editor's text boxes. A browser may rewrite a box's value, so such a box also carries its exact text.

Numbers get a plain text box: a number box would rewrite `31.50`, and drop anything that is not a number.
"""

import re

from msgspec import Struct

from formrelay.forms.model import BoxInput
from formrelay.forms.values import as_temporal
from formrelay.web.console.submissions.editor.fields import Posted, packed, unpacked

_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,3})?)?"
_OFFSET = r"(Z|[+-][0-9]{2}(?::?[0-9]{2})?|)"
_PICKERS = {
    "date": ("date", re.compile(f"({_DATE})()")),
    "time": ("time", re.compile(f"({_TIME}){_OFFSET}")),
    "datetime": ("datetime-local", re.compile(f"({_DATE}T{_TIME}){_OFFSET}")),
}
_LINE_END = re.compile(r"\r\n?|\n")
_LONGEST_IN_ONE_LINE = 100


class Box(Struct, frozen=True):
    widget: str  # "textarea", or the type of an input element
    input: BoxInput
    text: str
    offset: str | None = None  # from UTC, beside a picker of times
    exact: str | None = None


def box_for(text: str, box_input: BoxInput, *, lines: bool = False) -> Box:
    if box_input in _PICKERS and (parts := _picker_parts(text, box_input)):
        offset = None if box_input == "date" else parts[1]
        return Box(_PICKERS[box_input][0], box_input, parts[0], offset, packed(text) if text else None)
    shown = _as_shown(text)
    lines = lines or "\n" in shown or len(shown) > _LONGEST_IN_ONE_LINE
    is_safe = shown == text and (box_input == "text" or text == text.strip())
    return Box("textarea" if lines else "text", box_input, shown, None, None if is_safe else packed(text))


def read_box(posted: Posted, name: str, box_input: BoxInput) -> str:
    text, offset = _as_shown(posted.text(name)), posted.text(f"{name}:offset").strip().upper()
    exact = unpacked(posted.text(f"{name}:exact") or '""', str)
    if text == _as_shown(exact) and not offset and box_input not in _PICKERS:
        return exact
    if box_input == "text":
        return text.replace("\n", "\r\n") if "\r\n" in exact else text
    if box_input in _PICKERS and _is_same_moment(text, offset, exact, box_input):
        return exact
    if f"{name}:offset" in posted and text:
        return text + (":00" if text.count(":") == 1 else "") + offset
    return text.strip()


def _as_shown(text: str) -> str:
    return _LINE_END.sub("\n", text).replace("\0", "\ufffd")


def _picker_parts(text: str, box_input: str) -> tuple[str, str] | None:
    """Splits a date or time into its local part and its offset. Gives None if a date picker cannot hold the text."""
    if not text:
        return "", ""
    parts = _PICKERS[box_input][1].fullmatch(text)
    return (parts[1], parts[2]) if parts and as_temporal(text, box_input) is not None else None


def _is_same_moment(text: str, offset: str, exact: str, box_input: str) -> bool:
    if parts := _picker_parts(exact, box_input):
        local = as_temporal(text, box_input)
        return local is not None and (local, offset) == (as_temporal(parts[0], box_input), parts[1])
    return text == _as_shown(exact)
