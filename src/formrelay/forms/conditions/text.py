"""Text as conditions see it: folded for comparing, and matched against LIKE and RLIKE patterns in linear time."""

import re
import sys
import unicodedata
from typing import Any

import re2

from formrelay.base.caches import SizedCache
from formrelay.base.errors import BadContent, quoted

_STRAIGHT_QUOTES = str.maketrans("“”‘’", "\"\"''")
# Normalising takes quadratic time in a run of combining marks, so a run that no language has is cut up.
_RUN_OF_MARKS = re.compile(r"([^\w\x00-\x7f]{64})")
# RE2 joins neighbouring ranges such as .{0,1000} into one, and compiles that in quadratic time.
_RANGE = re.compile(r"\{[0-9]+,([0-9]{1,4})\}")
_MAX_IN_RANGES = 5000
_CACHE_BYTES = 16 * 1024 * 1024
_BYTES_PER_INSTRUCTION = 100  # of RE2, with what a search builds from it

_compiled_likes: SizedCache[tuple[str, bool], list[re.Pattern[str]]] = SizedCache(_CACHE_BYTES)
_compiled_regulars: SizedCache[str, Any] = SizedCache(_CACHE_BYTES)


def fold(text: str) -> str:
    """Normalise a text so that case, outer spaces, Unicode composition and curly quotes make no difference."""
    return text.strip().lower() if text.isascii() else _tidy(_tidy(text).casefold())


def _tidy(text: str) -> str:
    pieces = _RUN_OF_MARKS.split(text.strip().translate(_STRAIGHT_QUOTES))
    return "".join(unicodedata.normalize("NFC", piece) for piece in pieces)


def fits_pattern(operator: str, pattern: str, text: str) -> bool:
    if operator == "RLIKE":
        return _regular(pattern).search(text.encode(errors="replace")) is not None
    if _fits_pieces(_like_pieces(pattern, folded=True), fold(text)):
        return True
    # Folding makes "ss" of "ß", which is still one character for "_".
    return "_" in pattern and not text.isascii() and _fits_pieces(_like_pieces(pattern, folded=False), _tidy(text))


def _fits_pieces(pieces: list[re.Pattern[str]], text: str) -> bool:
    """Match a LIKE pattern without backtracking: each piece has a fixed length, so its first match is best."""
    position = 0
    for index, piece in enumerate(pieces):
        found = piece.search(text, position) if index else piece.match(text)
        if found is None:
            return False
        position = found.end()
    return True


def _like_pieces(pattern: str, *, folded: bool) -> list[re.Pattern[str]]:
    """The pieces of a LIKE pattern between its percent signs, as regular expressions."""
    if compiled := _compiled_likes.get((pattern, folded)):
        return compiled
    pieces = re.split("%+", fold(pattern) if folded else _tidy(pattern))
    sources = [re.sub("_+", lambda run: f".{{{len(run[0])}}}", re.escape(piece)) for piece in pieces]
    sources[-1] = sources[-1] + r"\Z" if sources[-1] or len(sources) == 1 else ""
    compiled = [re.compile(source, re.DOTALL if folded else re.DOTALL | re.IGNORECASE) for source in sources]
    return _compiled_likes.put((pattern, folded), compiled, sum(map(sys.getsizeof, [pattern, *compiled])))


def regular_size(pattern: str) -> int:
    """The number of instructions that a regular expression compiles to. A bad one is refused."""
    if sum(map(int, _RANGE.findall(pattern))) > _MAX_IN_RANGES:
        raise BadContent(f"the pattern is too large: its {{ranges}} add up to over {_MAX_IN_RANGES:,}. Use * or +.")
    try:
        return int(_regular(pattern).programsize)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").partition(":")[0]
        raise BadContent(f"RE2 cannot use the pattern {quoted(pattern)}: {reason}.") from None


def _regular(pattern: str) -> Any:
    if compiled := _compiled_regulars.get(pattern):
        return compiled
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    compiled = re2.compile(pattern.encode(), options)
    return _compiled_regulars.put(pattern, compiled, len(pattern) + compiled.programsize * _BYTES_PER_INSTRUCTION)
