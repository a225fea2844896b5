"""Finds the attachment that a Kobo answer names. Kobo changes a file's name when it stores it."""

import mimetypes
import re
import unicodedata
from collections import defaultdict
from typing import Any

from formrelay.forms.answers import File
from formrelay.sources.matching import Node
from formrelay.sources.question_keys import name_in

_CLASH_SUFFIX = re.compile(r"_[A-Za-z0-9]{7}(?=\.[^.]*$|$)")  # added when the name is taken


class Attachments:
    def __init__(self, listed: Any) -> None:
        self._by_name: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._by_place: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for attachment in listed if isinstance(listed, list) else ():
            if not isinstance(attachment, dict) or attachment.get("is_deleted") or not attachment.get("download_url"):
                continue
            stored = name_in(str(attachment.get("filename") or ""))
            for name in {_as_stored(stored), _as_stored(str(attachment.get("media_file_basename") or stored))}:
                self._by_name[name].insert(0, attachment)
            self._by_name[_as_stored(_CLASH_SUFFIX.sub("", stored))].append(attachment)
            self._by_place[_place(attachment)].append(attachment)

    def find(self, node: Node) -> File:
        name = node.text.strip()
        named = self._by_name.get(_as_stored(name), [])
        placed = self._by_place.get(node.place, [])
        attachment = next(iter([each for each in placed if each in named] or named or placed), None)
        if attachment is None:
            return File(name=name, type=mimetypes.guess_type(name)[0], size=None)
        content_type = str(attachment.get("mimetype") or "") or mimetypes.guess_type(name)[0]
        return File(name=name, type=content_type, size=None, url=str(attachment["download_url"]))


def _as_stored(name: str) -> str:
    return re.sub(r"[^-\w.]", "", unicodedata.normalize("NFC", name).replace(" ", "_"))


def _place(attachment: dict[str, Any]) -> str:
    return str(attachment.get("question_xpath") or "").replace("[1]", "")
