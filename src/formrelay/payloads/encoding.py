"""A sender's document as JSON or XML, in small pieces, so that a caller can stop at any size."""

import re
from collections.abc import Iterator
from xml.sax.saxutils import escape

from formrelay.base.exact_json import encode, encode_into
from formrelay.payloads.document import Members, Response

_PIECE_BYTES = 16 * 1024
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ENTITIES = {"\r": "&#13;"}  # a parser would turn a bare one into a line feed


def json_pieces(head: Members, response: Response) -> Iterator[bytes]:
    # An object whose list may be long is encoded without it, and reopened by cutting off its closing brace.
    piece, comma = bytearray(encode(head)[:-1] + b',"Response":['), b""
    for question, fields in response:
        piece += comma
        if isinstance(fields, list):
            question["Fields"] = fields
            encode_into(question, piece, -1)
        else:
            piece += encode(question)[:-1] + b',"Fields":['
            comma = b""
            for field in fields:
                piece += comma
                encode_into(field, piece, -1)
                comma = b","
                if len(piece) >= _PIECE_BYTES:
                    yield bytes(piece)
                    piece.clear()
            piece += b"]}"
        comma = b","
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece + b"]}")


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
