"""A sender's document as JSON or XML, in pieces of one field each, so that a caller can stop at any size."""

import re
from collections.abc import Iterable, Iterator
from xml.sax.saxutils import escape

from formrelay.base.exact_json import encode
from formrelay.payloads.document import Members, Response

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ENTITIES = {"\r": "&#13;"}  # a parser would turn a bare one into a line feed


def json_pieces(head: Members, response: Iterable[bytes]) -> Iterator[bytes]:
    """`response` is what `json_questions` gives."""
    # Each object is encoded without its list, and reopened by cutting off its closing brace.
    yield encode(head)[:-1] + b',"Response":['
    yield from response
    yield b"]}"


def json_questions(response: Response, comma: bytes = b"") -> Iterator[bytes]:
    """Questions with commas between them, and `comma` before the first."""
    for question, fields in response:
        yield comma + json_opening(question)
        comma = b""
        for field in fields:
            yield comma + encode(field)
            comma = b","
        yield b"]}"
        comma = b","


def json_opening(question: Members) -> bytes:
    return encode(question)[:-1] + b',"Fields":['


def xml_pieces(head: Members, response: Response) -> Iterator[bytes]:
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<Submission>{_elements(head)}<Response>'.encode()
    for question, fields in response:
        yield f"<Question>{_elements(question)}<Fields>".encode()
        for field in fields:
            yield f"<Field>{_elements(field)}</Field>".encode()
        yield b"</Fields></Question>"
    yield b"</Response></Submission>"


def fit_for_xml(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


def _elements(members: Members) -> str:
    return "".join([f"<{name}>{_content(value)}</{name}>" for name, value in members.items() if value is not None])


def _content(value: str | int | Members) -> str:
    if isinstance(value, str):
        return escape(fit_for_xml(value), _ENTITIES)
    return _elements(value) if isinstance(value, dict) else str(value).lower()
