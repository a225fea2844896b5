"""The rows of a CSV file."""

import codecs
import csv
import io
import re
from collections.abc import Iterator

from formrelay.base.errors import BadContent, quoted
from formrelay.formats.spreadsheets.source import Source, opened, start_of

_PIECE = 65_536
_SEPARATORS = (",", ";", "\t")
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NAME_ENCODING = 'Save it as "CSV UTF-8", or name its encoding with --encoding, like cp1252 or utf-16-le.'

# The module's own limit is 128 KiB a cell. The size of the file is limit enough.
csv.field_size_limit(2**31 - 1)


def marked_encoding(data: bytes) -> str | None:
    return next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)


class Delimited:
    def __init__(self, source: Source, encoding: str | None) -> None:
        self._source = source
        self._encoding = marked_encoding(start_of(source)) or encoding or "utf-8"
        text = self._start()
        if "\0" in text[:8]:
            raise BadContent(f"The file is not {self._encoding} text. {_NAME_ENCODING}")
        declared = _SEPARATOR_LINE.match(text)
        self._declares_separator = declared is not None
        self.separators: tuple[str, ...] = (declared[1],) if declared else _SEPARATORS

    def _start(self) -> str:
        """The start of the text. All of it is decoded, piece by piece, to find a wrong encoding at once."""
        try:
            with io.TextIOWrapper(opened(self._source), self._encoding) as text:
                start = piece = text.read(_PIECE)
                while piece:
                    piece = text.read(_PIECE)
            return start
        except UnicodeDecodeError:
            with io.TextIOWrapper(opened(self._source), self._encoding, "replace") as text:
                first = next((number for number, line in enumerate(text, 1) if "\ufffd" in line), 1)
            raise BadContent(f"Line {first} is not {self._encoding} text. {_NAME_ENCODING}") from None
        except (LookupError, ValueError):
            raise BadContent(f"--encoding: {quoted(self._encoding)} is not a known encoding. Try cp1252.") from None

    def rows(self, separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """The rows, numbered as a spreadsheet would: a row with a line break inside quotes counts once."""
        lines = io.TextIOWrapper(opened(self._source), self._encoding)
        number = 0
        try:
            for number, cells in enumerate(
                csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), 1
            ):
                if number > 1 or not self._declares_separator:
                    yield number, cells
        except csv.Error:
            raise BadContent(
                f'Row {number + 1}: a cell starts with a quote (") but does not end with one. '
                "Put the whole cell in quotes, and double each quote inside it."
            ) from None
        finally:
            lines.close()
