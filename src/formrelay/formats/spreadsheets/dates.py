"""Dates and times as people write them in tables, spelled in ISO 8601. One moment always gets one spelling."""

import re
from contextlib import suppress
from datetime import date, datetime, time

from formrelay.base.errors import BadContent, quoted
from formrelay.formats.spreadsheets.display import Formatted
from formrelay.formats.spreadsheets.names import Ambiguous
from formrelay.forms.values import EXPECTED

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, None)}
_DATE = re.compile(r"([0-9]{1,4}|[a-z]{3,9})[-/., ]+([0-9]{1,2}|[a-z]{3,9})[-/., ]+([0-9]{1,4})\.?(?:(?:t|,? +)(.+))?")
_TIME = re.compile(
    r"([0-9]{1,2})(:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?) ?(?:([ap])\.? ?m\.?)? ?([a-z]{1,4})??"
    r"(?:([+-])([0-9]{1,2})(?::?([0-9]{2}))?)?"
)
# Hours from UTC. Google Forms names the zones of North America and Europe, and writes others like GMT+3.
_ZONES = {
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3},
    **{"mez": 1, "mesz": 2, "oez": 2, "oesz": 3, "ast": -4, "adt": -3, "est": -5, "edt": -4, "cst": -6, "cdt": -5},
    **{"mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "akst": -9, "akdt": -8, "hst": -10},
}
_FIRST_SHORT_YEAR = 1950


class AmbiguousDate(Ambiguous):
    pass


def order_shown(cell: str) -> str | None:
    """The order of day and month, if a date can have only one."""
    parts = _DATE.fullmatch(_tidy(cell))
    if parts and len(parts[1]) <= 2 and (parts[1] + parts[2]).isdigit():
        first, second = int(parts[1]), int(parts[2])
        if 1 <= min(first, second) <= 12 < max(first, second) <= 31:
            return "dmy" if first > second else "mdy"
    return None


class DateReader:
    def __init__(self, date_order: str | None, *, year_is_last: bool = False) -> None:
        self._year_is_last = year_is_last or date_order is not None
        if date_order not in (None, "dmy", "mdy"):
            raise BadContent(f'--date-order: {quoted(date_order or "")} is not allowed. Use "dmy" or "mdy".')
        self._orders = (date_order,) if date_order else ("dmy", "mdy")

    def read_date(self, cell: str) -> str:
        day, clock = self._split(cell, EXPECTED["date"])
        if clock not in (None, time()):
            raise BadContent(f"expected a date alone, but {quoted(cell)} has a time too. Remove the time.")
        return day.isoformat()

    def read_datetime(self, cell: str) -> str:
        day, clock = self._split(cell.plain if isinstance(cell, Formatted) else cell, EXPECTED["datetime"])
        return _iso(datetime.combine(day, clock or time()))

    def read_time(self, cell: str) -> str:
        return _iso(_time(_tidy(cell), cell, EXPECTED["time"]))

    def _split(self, cell: str, expected: str) -> tuple[date, time | None]:
        parts = _DATE.fullmatch(_tidy(cell))
        if parts is None:
            serial = " If it is a spreadsheet's day number, format the cell as a date." * cell[:5].isdigit()
            raise BadContent(f"expected {expected}, but got {quoted(cell)}.{serial}")
        first, second, third, clock = parts.groups()
        if len(first) == 4 and first.isdigit():
            readings = [(first, second, third)]
        elif len(third) != 4 and not (len(third) == 2 and self._year_is_last):
            raise Ambiguous(
                f"{quoted(cell)} does not give the year in full. Write it with four digits, or give --date-order."
            )
        else:
            if len(third) == 2:
                third = str(_FIRST_SHORT_YEAR + (int(third) - _FIRST_SHORT_YEAR) % 100)
            orders = self._orders if (first + second).isdigit() else ("mdy",) if first.isalpha() else ("dmy",)
            readings = [(third, second, first) if order == "dmy" else (third, first, second) for order in orders]
        days = set()
        for year, month, day in readings:
            with suppress(ValueError):
                days.add(date(int(year), _MONTHS.get(month) or int(month), int(day)))
        if len(days) > 1:
            raise AmbiguousDate(
                f"{quoted(cell)} could be {min(days)} or {max(days)}. Say which with --date-order dmy or mdy."
            )
        if not days:
            order = f" with --date-order {self._orders[0]}" * (len(self._orders) == 1)
            fault = Ambiguous if order else BadContent
            raise fault(f"{quoted(cell)} is not a valid date{order}. Write it like 2026-03-02.")
        return days.pop(), None if clock is None else _time(clock, cell, expected)


def _tidy(cell: str) -> str:
    return " ".join(cell.lower().split())


def _time(text: str, cell: str, expected: str) -> time:
    parts = _TIME.fullmatch(text)
    if parts and (parts[4] or "z") in _ZONES:
        hour, rest, half, zone, sign = int(parts[1]), *parts.group(2, 3, 4, 5)
        offset = f"{sign}{int(parts[6]):02}:{parts[7] or '00'}" if sign else f"{_ZONES[zone]:+03}:00" if zone else ""
        if half and hour <= 12:
            hour = hour % 12 + 12 * (half == "p")
        with suppress(ValueError):
            return time.fromisoformat(f"{hour:02}{rest}{offset}")
    raise BadContent(f"expected {expected}, but got {quoted(cell)}.")


def _iso(moment: datetime | time) -> str:
    precision = "milliseconds" if moment.microsecond and not moment.microsecond % 1000 else "auto"
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")
