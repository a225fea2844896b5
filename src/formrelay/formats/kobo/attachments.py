"""Finds the attachment that a Kobo answer names. Kobo changes a file's name when it stores it."""

import mimetypes
import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from formrelay.formats.xforms.matching import Node, values_in
from formrelay.formats.xforms.paths import name_in
from formrelay.forms.answers import File

_CLASH_SUFFIX = re.compile(r"_[A-Za-z0-9]{7}(?=\.[^.]*$|$)")  # added when the name is taken


class _Attachment(NamedTuple):
    url: str
    type: str


class Attachments:
    def __init__(self, listed: Any, nodes: Sequence[Node]) -> None:
        self._times_named = Counter(_as_stored(node.text.strip()) for node in values_in(nodes if listed else ()))
        self._by_name: dict[str, _Attachment] = {}
        self._unplaced: dict[str, deque[_Attachment]] = defaultdict(deque)  # older servers name no question
        self._by_place: dict[str, _Attachment] = {}
        self._by_both: dict[tuple[str, str], _Attachment] = {}
        for given in listed if isinstance(listed, list) else ():
            if not isinstance(given, dict) or given.get("is_deleted") or not given.get("download_url"):
                continue
            attachment, place = _Attachment(str(given["download_url"]), str(given.get("mimetype") or "")), _place(given)
            stored = name_in(str(given.get("filename") or ""))
            names = {_as_stored(stored), _as_stored(str(given.get("media_file_basename") or stored))}
            self._by_name |= dict.fromkeys(names, attachment)
            for name in (*names, _as_stored(_CLASH_SUFFIX.sub("", stored))):
                self._by_name.setdefault(name, attachment)
                self._by_both.setdefault((place, name), attachment)
            self._by_place.setdefault(place, attachment)
            if not place:
                self._unplaced[_as_stored(_CLASH_SUFFIX.sub("", stored))].append(attachment)

    def find(self, node: Node) -> File:
        name = node.text.strip()
        stored = _as_stored(name)
        attachment = (
            self._by_both.get((node.place, stored)) or self._next_called(stored) or self._by_place.get(node.place)
        )
        if attachment is None:
            return File(name=name, type=mimetypes.guess_type(name)[0], size=None)
        return File(name=name, type=attachment.type or mimetypes.guess_type(name)[0], size=None, url=attachment.url)

    def _next_called(self, stored: str) -> _Attachment | None:
        """Where several answers name one file, and Kobo has a file for each, they are paired in order."""
        if self._times_named[stored] > 1 and self._unplaced.get(stored):
            return self._unplaced[stored].popleft()
        return self._by_name.get(stored)


def _as_stored(name: str) -> str:
    return re.sub(r"[^-\w.]", "", unicodedata.normalize("NFC", name).replace(" ", "_"))


def _place(attachment: dict[str, Any]) -> str:
    return str(attachment.get("question_xpath") or "").replace("[1]", "")
