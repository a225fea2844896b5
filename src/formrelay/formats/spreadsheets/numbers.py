"""Numbers as people write them in tables, spelled as formrelay takes them."""

import re

from formrelay.base.errors import BadContent, quoted
from formrelay.formats.spreadsheets.display import Formatted
from formrelay.formats.spreadsheets.names import Ambiguous
from formrelay.forms.values import EXPECTED, as_decimal

_MARKS = {".": ".", "point": ".", ",": ",", "comma": ","}
_PLAIN_SIGNS = str.maketrans("０１２３４５６７８９．，－＋−’\u00a0\u202f\u2009", "0123456789.,-+-'   ")
_WITH_MARK = {
    mark: re.compile(
        rf"(?P<whole>[+-]?([0-9]*|[1-9][0-9]{{0,2}}(?P<gap>[{gaps}])([0-9]{{2,3}}(?P=gap))*[0-9]{{3}}))"
        rf"(?P<fraction>[{mark}][0-9]*)?(?P<exponent>[eE][+-]?[0-9]+)?"
    )
    for mark, gaps in ((".", ", '"), (",", ". '"))
}
_ASK_FOR_MARK = "Say which with --decimal-mark point or --decimal-mark comma."


class NumberReader:
    """Reads one table's numbers. With no decimal mark given, `1.234` is ambiguous until one like `2.5` comes."""

    def __init__(self, decimal_mark: str | None, *, expects_point: bool = False) -> None:
        if decimal_mark is not None and decimal_mark not in _MARKS:
            raise BadContent(f'--decimal-mark: {quoted(decimal_mark)} is not allowed. Use "point" or "comma".')
        self._mark = _MARKS.get(decimal_mark or "")
        self._with_comma: str | None = None
        self._doubtful: str | None = None
        self._has_sure_point = expects_point

    @property
    def doubt(self) -> str | None:
        """A message on the number that is still ambiguous after the cells read so far, if there is one."""
        if self._doubtful is None or self._has_sure_point:
            return None
        return f"the point in {quoted(self._doubtful)} could mark decimals or thousands. {_ASK_FOR_MARK}"

    def read(self, cell: str) -> str:
        if isinstance(cell, Formatted) and as_decimal(cell.plain) is not None:
            return cell.plain
        text = cell.translate(_PLAIN_SIGNS)
        with_point, with_comma = _spelt(text, "."), _spelt(text, ",")
        either = with_point or with_comma
        if either is None:
            raise BadContent(f"expected {EXPECTED['number']}, but got {quoted(cell)}. Write the number alone.")
        if self._mark:
            number = with_point if self._mark == "." else with_comma
            if number is None:
                raise BadContent(
                    f'{quoted(cell)} is not a number with --decimal-mark "{self._mark}". Change the number or the flag.'
                )
            return number
        if with_point is None:
            self._with_comma = cell
        elif with_comma not in (None, with_point):
            if "," in text:
                raise Ambiguous(f"{quoted(cell)} could be {with_point} or {with_comma}. {_ASK_FOR_MARK}")
            self._doubtful = self._doubtful or cell
        elif "." in text:
            self._has_sure_point = True
        if self._with_comma and self._doubtful:
            raise Ambiguous(
                f"the table has {quoted(self._with_comma)}, so the point in {quoted(self._doubtful)} could mark "
                f"decimals or thousands. {_ASK_FOR_MARK}"
            )
        return either


def _spelt(text: str, mark: str) -> str | None:
    parts = _WITH_MARK[mark].fullmatch(text)
    if parts is None:
        return None
    whole = parts["whole"].replace(parts["gap"] or " ", "")
    number = whole + (parts["fraction"] or "").replace(",", ".") + (parts["exponent"] or "")
    return None if as_decimal(number) is None else number
