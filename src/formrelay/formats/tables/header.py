"""Tells the header from the titles and notes above it."""

import re
from collections.abc import Callable, Sequence
from statistics import median_high
from typing import NamedTuple

Row = tuple[int, list[str]]
"""A row's number in its file, and its cells."""

Recognise = Callable[[str], int]
"""How strongly a cell suggests that its row is the header. `SURE` in one row settles it."""

SURE = 2
_YEAR = re.compile(r"\b(19|20)[0-9]{2}\b")


class Header(NamedTuple):
    number: int
    cells: list[str]
    score: int
    regularity: float  # the share of rows below that have as many cells

    @property
    def width(self) -> int:
        return _width(self.cells)


def find_header(rows: Sequence[Row], recognise: Recognise) -> Header:
    """`rows` are the first rows of a table, without the empty ones."""
    scores = [sum(recognise(cell) for cell in set(cells) if cell) for _, cells in rows]
    if max(scores) >= SURE:
        index = scores.index(max(scores))
    else:
        index = next(at for at in range(len(rows)) if scores[at] or not _is_title(rows[at:]))
    number, cells = rows[index]
    alike = sum(len(below) == len(cells) for _, below in rows[index:]) if _width(cells) > 1 else 0
    return Header(number, cells, scores[index], alike / len(rows[index:]))


def _width(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _is_title(rows: Sequence[Row]) -> bool:
    """Whether the first of `rows` stands above the header. In doubt it does not, so no object passes for a header."""
    if len(rows) == 1:
        return False
    (number, cells), (next_number, next_cells) = rows[:2]
    width, usual_width = _width(cells), median_high(_width(below) for _, below in rows[1:])
    first = next(filter(None, cells))
    if width <= 2 and first.endswith(":"):
        return True
    if width == 1:
        return usual_width > 1 or (next_number > number + 1 and " " in first)
    gap = next((at for at in range(1, len(rows)) if rows[at][0] > rows[at - 1][0] + 1), None)
    if gap is not None:
        widest, below = max(_width(above) for _, above in rows[:gap]), rows[gap][1]
        if widest < _width(below):
            return _is_words(below)
        if widest == _width(below) and _YEAR.search(" ".join(cells)) and not re.search(r"\d", "".join(below)):
            return True
    lacks_one_heading = len(cells) == len(next_cells) == width + 1
    is_narrow = width < usual_width <= _width(next_cells) and not lacks_one_heading
    return is_narrow and len(rows) > 2 and _is_words(next_cells)


def _is_words(cells: list[str]) -> bool:
    """Whether a row could be a header: objects mostly have a number somewhere, or a digit in their id."""
    filled = list(filter(None, cells))
    return not any(map(str.isdigit, filled[0])) and not any(cell[0].isdigit() for cell in filled)
