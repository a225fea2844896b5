"""A submission's JSON, which may be a few answers around a hundred megabytes of base64.

The long strings that may be files stay on disk. All that is left counts as answers,
and only that is parsed.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from formrelay.base import exact_json
from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.forms.uploads import InlineFile, Upload
from formrelay.store.files.scratch import Scratch, UploadBuffer

# Each ends where the string's content begins. In JSON, a quote with no backslash before it is never inside a string.
BASE64_MEMBER = re.compile(rb'"base64"(?<!\\"base64")\s{0,64}:\s{0,64}"')
DATA_URL = re.compile(rb'"(?=data:)(?<!\\")')

_LONGEST_OPENING = 140
_SHORTEST_FILE = 128
_ENVELOPE_BYTES = 64 * 1024  # for the key, the time and the like. The answers alone are measured once they are read
_PIECE_BYTES = 64 * 1024
_CODE_POINT = re.compile(rb"\\u[0-9a-fA-F]{4}")
# Stops before an escape that is cut short, and before the first half of a surrogate pair whose second is missing.
_WHOLE_ESCAPES = re.compile(r"(?:[^\\]+|\\[^u]|\\u(?![dD][89abAB])....|\\u....\\u....)*", re.DOTALL)
_LONGEST_ESCAPE = 12


class FileFinder:
    """Finds the base64 files in a JSON body as it arrives, and refuses a body that has too much outside them."""

    def __init__(self, opening: re.Pattern[bytes], limits: Limits) -> None:
        self.spans: list[tuple[int, int]] = []  # of the strings' contents
        self._opening = opening
        self._limits = limits
        self._fed = 0
        self._uncounted = 0
        self._tail = b""  # an opening may lie across two chunks
        self._searched = 0
        self._open: int | None = None  # where the string began that has not ended yet

    def feed(self, chunk: bytes | bytearray) -> None:
        data, base = self._tail + chunk, self._fed - len(self._tail)
        self._fed += len(chunk)
        spans_before = len(self.spans)
        at = self._find(data, base, self._searched - base)
        if self._open is None:
            self._searched = max(base + at, self._fed - _LONGEST_OPENING)
            if len(self.spans) == spans_before:  # `\u0645` is six bytes for a letter of two
                self._uncounted += 4 * len(_CODE_POINT.findall(chunk))
        else:
            self._searched = self._fed
        self._tail = data[-_LONGEST_OPENING - 1 :]
        answers = (self._fed if self._open is None else self._open) - self._uncounted - _ENVELOPE_BYTES
        self._limits.check("answers_bytes", answers, "The size of the answers, without files,")

    def _find(self, data: bytes, base: int, at: int) -> int:
        while True:
            if self._open is None:
                if not (opening := self._opening.search(data, at)):
                    return at
                at = opening.end()
                self._open = base + at
            if (end := data.find(b'"', at)) < 0:
                return at
            # No base64 holds a quote, so one that is escaped shows that this is plain text.
            if base + end - self._open >= _SHORTEST_FILE and data[end - 1 : end] != b"\\":
                self.spans.append((self._open, base + end))
                self._uncounted += base + end - self._open
            self._open, at = None, end + 1

    def end(self) -> None:
        """Finish the search at the end of the body. A string that was never closed is not a file."""
        self._open = None
        self.feed(b"")


class JsonBody:
    """A received JSON body whose large files stay on disk. The pattern `opening` matches where a file begins."""

    def __init__(self, sent: Upload, opening: re.Pattern[bytes], scratch: Scratch, limits: Limits) -> None:
        self.sent = sent
        self._opening = opening
        self._scratch = scratch
        self._limits = limits
        self._read_as_answers = 0

    def __len__(self) -> int:
        return self.sent.size

    def decode(self) -> Any:
        """The document, with an `InlineFile` for each string that stayed on disk."""
        path = self.sent.content
        if isinstance(path, bytes):
            return exact_json.decode(path, self._limits)
        finder = FileFinder(self._opening, self._limits)
        between = []
        with path.open("rb") as file:
            while chunk := file.read(_PIECE_BYTES):
                finder.feed(chunk)
            finder.end()
            file.seek(0)
            for start, end in finder.spans:
                between.append(file.read(start - 1 - file.tell()))
                file.seek(end + 1)
            between.append(file.read())
        texts = [_OnDisk(path, span, self._scratch, self._count) for span in finder.spans]
        return exact_json.decode(exact_json.LONG_TEXT_MARK.join(between), self._limits, texts)

    def _count(self, size: int) -> None:
        self._read_as_answers += size
        self._limits.check("answers_bytes", self._read_as_answers, "The size of the answers, without files,")


Body = bytes | JsonBody


def decode_body(body: Body, limits: Limits) -> Any:
    return body.decode() if isinstance(body, JsonBody) else exact_json.decode(body, limits)


class _OnDisk(InlineFile):
    def __init__(self, path: Path, span: tuple[int, int], scratch: Scratch, count: Callable[[int], None]) -> None:
        self._path = path
        self._span = span
        self._scratch = scratch
        self._count = count
        self._text: str | None = None

    def pieces(self) -> Iterator[str]:
        start, end = self._span
        utf8, held = codecs.getincrementaldecoder("utf-8")(), ""
        with self._path.open("rb") as file:
            file.seek(start)
            try:
                for at in range(start, end, _PIECE_BYTES):
                    last = at + _PIECE_BYTES >= end
                    held += utf8.decode(file.read(min(_PIECE_BYTES, end - at)), last)
                    whole = _WHOLE_ESCAPES.match(held) if "\\" in held else None
                    cut = whole.end() if whole and not last and len(held) - whole.end() < _LONGEST_ESCAPE else len(held)
                    piece, held = json.loads(f'"{held[:cut]}"'), held[cut:]
                    piece.encode()  # refuses half of a surrogate pair
                    yield piece
            except ValueError:
                raise BadContent(
                    f"This is not JSON: the text that begins at byte {start:,} holds a line break, a control "
                    "character, a wrong escape or bytes that are not UTF-8."
                ) from None

    def read(self) -> str:
        if self._text is None:
            pieces = []
            for piece in self.pieces():
                self._count(len(piece))
                pieces.append(piece)
            self._text = "".join(pieces)
        return self._text

    def keep(self, name: str, content_type: str, content: Iterable[bytes]) -> Upload:
        spool = UploadBuffer(self._scratch)
        for chunk in content:
            spool.write(chunk)
        return spool.finish(name, content_type)
