"""Writes each value of a filled template as its place needs. Only the template's own text decides that place."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any
from urllib.parse import quote, unquote
from xml.parsers import expat

from formrelay.payloads.templates.sandbox import Part
from formrelay.payloads.templates.template import BadSegment, Format, NotWellFormed, Piece
from formrelay.payloads.templates.values import Encoded, as_json, as_text

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_XML_TEXT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_XML_ATTRIBUTE = _XML_TEXT | str.maketrans({'"': "&quot;", "'": "&apos;", "\n": "&#10;", "\t": "&#9;"})
_URL_SAFE = "%/:?@!$&'()*+,;=[]"

# For each state of a scanner: the marks that end it, each with the state that follows.
_States = dict[str, dict[str, str]]
_JSON: _States = {
    "outside": {'"': "string"},
    "string": {'"': "outside", "\\\\": "string", '\\"': "string"},
}
_XML: _States = {
    "outside": {"<!--": "comment", "<![CDATA[": "cdata", "<?": "instruction", "<!": "declaration", "<": "tag"},
    "comment": {"-->": "outside"},
    "cdata": {"]]>": "outside"},
    "instruction": {"?>": "outside"},
    "declaration": {">": "outside"},
    "tag": {">": "outside", '"': 'attribute"', "'": "attribute'"},
    'attribute"': {'"': "tag"},
    "attribute'": {"'": "tag"},
}
_JSON_HALF_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{0,3})?\Z")
_OTHER_ENCODING = re.compile(r"""<\?xml[^>]*encoding\s*=\s*["'](?!utf-8["'])""", re.IGNORECASE)
_XML_HALF_ENTITY = re.compile(r"&[#\w]*\Z")


def written(parts: list[Part], format: Format) -> list[Piece]:
    """The pieces of a filled template, with its values escaped. What is not well formed is refused."""
    pieces = [Piece(*each) for each in zip(_WRITERS[format](parts), (part.is_value for part in parts), strict=True)]
    if format in ("json", "xml") and (fault := (_json_fault if format == "json" else _xml_fault)(_joined(pieces))):
        reason, offset = fault
        raise NotWellFormed(f"this is not well-formed {format.upper()}: {reason}.", _line_at(offset, parts, pieces))
    if format == "url":
        _check_segments(pieces)
    return pieces


def _joined(pieces: list[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def _plain(value: Any, format: Format) -> Any:
    return value.value if isinstance(value, Encoded) and format in value.formats else value


def _scanned(parts: list[Part], states: _States) -> Iterator[tuple[Part, str, str]]:
    """Each part with the scanner's state, and the template's own text just before it. Both hold only for a value."""
    marks = {state: re.compile("|".join(map(re.escape, ends))) for state, ends in states.items()}
    state, before = "outside", ""
    for is_value, group in groupby(parts, lambda part: part.is_value):
        run = list(group)
        if not is_value:
            before, at = "".join(part.value for part in run), 0
            while found := marks[state].search(before, at):
                state, at = states[state][found[0]], found.end()
            before = before[at:][-40:]
        yield from ((part, state, before) for part in run)


def _json(parts: list[Part]) -> Iterator[str]:
    for part, state, before in _scanned(parts, _JSON):
        if not part.is_value:
            yield part.value
        elif state == "outside":
            yield as_json(_plain(part.value, "json"))
        elif _JSON_HALF_ESCAPE.search(before):
            raise NotWellFormed("a value cannot follow a backslash. Write the backslash as \\\\.", part.line)
        else:
            yield as_json(as_text(part.value))[1:-1]


def _xml(parts: list[Part]) -> Iterator[str]:
    for part, state, before in _scanned(parts, _XML):
        if not part.is_value:
            yield part.value
            continue
        text = _NOT_IN_XML.sub("\ufffd", as_text(_plain(part.value, "xml")))
        if state == "cdata":
            yield f"]]>{text.translate(_XML_TEXT)}<![CDATA["
        elif _XML_HALF_ENTITY.search(before):
            raise NotWellFormed("a value cannot follow &. Write it as &amp;.", part.line)
        elif state == "outside" or state.startswith("attribute"):
            yield text.translate(_XML_TEXT if state == "outside" else _XML_ATTRIBUTE)
        else:
            raise NotWellFormed("in XML, a value must be between tags, or in the quotes of an attribute.", part.line)


def _percent_encoded(parts: list[Part]) -> Iterator[str]:
    """A URL or a form body. Line breaks in the template, and the spaces around them, only lay it out."""
    for part in parts:
        if part.is_value:
            yield quote(as_text(_plain(part.value, "url")), safe="")
        else:
            text = "".join(line.strip() for line in part.value.split("\n")) if "\n" in part.value else part.value
            yield quote(re.sub(r"%(?![0-9a-fA-F]{2})", "%25", text), safe=_URL_SAFE)


def _text(parts: list[Part]) -> Iterator[str]:
    return (as_text(part.value) for part in parts)


_WRITERS: dict[Format, Callable[[list[Part]], Iterator[str]]] = {
    "json": _json,
    "xml": _xml,
    "form": _percent_encoded,
    "url": _percent_encoded,
    "text": _text,
    "path": _text,
}


def _check_segments(pieces: list[Piece]) -> None:
    """Refuse a value that leaves its segment empty, "." or "..". Servers drop those however they are escaped."""
    marked = "".join("\0" * piece.is_value + piece.text for piece in pieces)
    for segment in marked.partition("?")[0].split("/"):
        if "\0" in segment and unquote(segment.replace("\0", "").partition(";")[0]) in ("", ".", ".."):
            raise BadSegment(
                "a value in its path is unanswered or only dots, so the request would go to another address. "
                'Correct the answer, or give the value a default, as in {{ answers.code | default("none") }}.'
            )


def _json_fault(text: str) -> tuple[str, int] | None:
    def refuse(name: str) -> None:
        raise json.JSONDecodeError(f"{name} is not allowed", text, text.find(name))

    try:
        json.loads(text, parse_int=str, parse_float=str, parse_constant=refuse)
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        return reason[0].lower() + reason[1:], error.pos
    except RecursionError:
        return "it is nested too deeply", 0
    return None


def _xml_fault(text: str) -> tuple[str, int] | None:
    parser, data = expat.ParserCreate("utf-8", " "), text.encode()
    if _OTHER_ENCODING.match(text):
        return "it is sent as UTF-8, but declares another encoding", 0
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        return expat.ErrorString(error.code), len(data[: max(parser.ErrorByteIndex, 0)].decode(errors="ignore"))
    return None


def _line_at(offset: int, parts: list[Part], pieces: list[Piece]) -> int:
    """The line of the template that wrote the character at `offset`."""
    line = 1
    for part, piece in zip(parts, pieces, strict=True):
        line = (part.line or line) + (0 if part.is_value else piece.text.count("\n", 0, offset))
        if (offset := offset - len(piece.text)) < 0:
            break
    return line
