"""Sends rows to COPY.

A row as a JSON list is nearly a line of CSV whose escape character is the backslash. So the JSON encoder writes the
rows, several times faster than psycopg's `write_row`.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cache
from typing import Any

from psycopg import AsyncCopy

from formrelay.base.exact_json import encode
from formrelay.destinations.types.postgresql.connection import Connection, quoted_name
from formrelay.payloads.tables.layout import Column
from formrelay.payloads.tables.rows import Row

_ESCAPE = re.compile(rb"\\(?:[\\bfnrt]|u....)")  # each of JSON's but that of the quote, which CSV reads as it is
_ESCAPED_NUL = re.compile(rb"\\\\|\\u0000")


def copy_into(connection: Connection, table: str, columns: Sequence[Column]) -> AbstractAsyncContextManager[AsyncCopy]:
    """A COPY that takes what `as_csv` makes."""
    names = ", ".join(quoted_name(column.name) for column in columns)
    return connection.cursor().copy(rf"COPY {table} ({names}) FROM STDIN (FORMAT csv, NULL 'null', ESCAPE E'\\')")


def as_csv(columns: Sequence[Column], rows: list[Row]) -> bytes:
    """Lines for `copy_into`. The lists and dicts in `rows` are replaced by their literals."""
    for position, column in enumerate(columns):
        if literal := _LITERALS.get(column.type):
            for row in rows:
                if row[position] is not None:
                    row[position] = literal(row[position])
    return _ESCAPE.sub(lambda match: _unescaped(match[0]), b"".join([encode(row)[1:-1] + b"\n" for row in rows]))


def json_without_nul(value: Any) -> str:
    """PostgreSQL's text cannot hold NUL, so that becomes U+FFFD."""
    data = encode(value)
    if b"\\u0000" in data:
        data = _ESCAPED_NUL.sub(lambda match: rb"\ufffd" if len(match[0]) > 2 else match[0], data)
    return data.decode()


@cache
def _unescaped(escape: bytes) -> bytes:
    character: str = json.loads(b'"%s"' % escape)
    return escape if character == "\\" else character.replace("\0", "\ufffd").encode()


def _array(texts: list[str]) -> str:
    if '"' in (together := "".join(texts)) or "\\" in together:
        texts = [text.replace("\\", "\\\\").replace('"', '\\"') for text in texts]
    return '{"' + '","'.join(texts) + '"}' if texts else "{}"


_LITERALS: dict[str, Callable[[Any], str]] = {"text[]": _array, "jsonb": json_without_nul}
