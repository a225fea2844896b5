"""The names and values of the editor's fields. A key may be any text, and these must come back byte for byte.

A control's name is its path, such as `a.defects.2.cost`. Its helper fields add a colon and a word.
"""

import hashlib
import re
from collections.abc import Iterable
from typing import TypeVar
from urllib.parse import quote

import msgspec

from formrelay.base.errors import BadContent
from formrelay.forms.uploads import Upload

ROOT = "a"
CHECKED = "*"  # `token` never gives it
_PLAIN = re.compile(r"[A-Za-z0-9_-]{1,40}")
_T = TypeVar("_T")


def name_of(parent: str, key: str) -> str:
    plain = _PLAIN.fullmatch(key)
    return f"{parent}.{key if plain else '~' + hashlib.sha256(key.encode()).hexdigest()[:16]}"


def token(text: str) -> str:
    return quote(text, safe="")


def packed(value: object) -> str:
    """Encodes a value for a hidden field as JSON, which has no raw line end or NUL for a browser to change."""
    return msgspec.json.encode(value).decode()


def unpacked(text: str, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:
        raise BadContent("The page came back damaged, so nothing was saved. Open it again.") from None


class Posted:
    """The editor's fields as the browser sent them, in the order of the page."""

    def __init__(self, texts: Iterable[tuple[str, str]], files: Iterable[tuple[str, Upload]] = ()) -> None:
        self._texts: dict[str, list[str]] = {}
        self._files: dict[str, list[Upload]] = {}
        for name, text in texts:
            self._texts.setdefault(name, []).append(text)
        for name, upload in files:
            self._files.setdefault(name, []).append(upload)

    def __contains__(self, name: str) -> bool:
        return name in self._texts

    def all(self, name: str) -> list[str]:
        return self._texts.get(name, [])

    def text(self, name: str) -> str:
        return self._texts.get(name, [""])[0]

    def files(self, name: str) -> list[Upload]:
        return self._files.get(name, [])
