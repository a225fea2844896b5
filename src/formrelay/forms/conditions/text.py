"""Text as conditions see it: folded for comparing, and matched against LIKE and RLIKE patterns in linear time."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import re2

from formrelay.errors import BadContent, quoted

_STRAIGHT_QUOTES = str.maketrans("“”‘’", "\"\"''")
# Normalising takes quadratic time in a run of combining marks, so a run that no language has is cut up.
_RUN_OF_MARKS = re.compile(r"([^\w\x00-\x7f]{64})")
_WILDCARDS = {"%": ".*", "_": "."}


def fold(text: str) -> str:
    """The same for texts that differ only in case, outer spaces, Unicode composition or the curl of quotes."""
    return text.strip().lower() if text.isascii() else _tidy(_tidy(text).casefold())


def _tidy(text: str) -> str:
    pieces = _RUN_OF_MARKS.split(text.strip().translate(_STRAIGHT_QUOTES))
    return "".join(unicodedata.normalize("NFC", piece) for piece in pieces)


def fits_pattern(operator: str, pattern: str, text: str) -> bool:
    if operator == "RLIKE":
        return _regular(pattern).search(_utf8(text)) is not None
    folded = fold(text)
    if _like(pattern, fold).fullmatch(_utf8(folded)):
        return True
    # Folding makes "ss" of "ß", which is still one character for "_".
    return "_" in pattern and not text.isascii() and bool(_like(pattern, _tidy).fullmatch(_utf8(_tidy(text))))


def pattern_size(operator: str, pattern: str) -> int:
    """The number of instructions that a pattern compiles to. A bad one is refused."""
    try:
        return int((_regular(pattern) if operator == "RLIKE" else _like(pattern, fold)).programsize)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").partition(":")[0]
        raise BadContent(f"the pattern {quoted(pattern)} is not valid in RE2's syntax: {reason}.") from None


@lru_cache(maxsize=1024)
def _regular(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    return re2.compile(_utf8(pattern), options)


@lru_cache(maxsize=1024)
def _like(pattern: str, prepare: Callable[[str], str]) -> Any:
    characters = re.sub("%+", "%", prepare(pattern))
    return _regular("(?is)" + "".join(_WILDCARDS.get(each) or f"\\x{{{ord(each):x}}}" for each in characters))


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")
