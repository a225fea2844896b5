"""Dates and times as people write them in tables, spelled in ISO 8601. One moment always gets one spelling."""

import re
from contextlib import suppress
from datetime import date, datetime, time

from formrelay.base.errors import BadContent, quoted
from formrelay.formats.spreadsheets.display import Formatted
from formrelay.forms.values import EXPECTED

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, None)}
_DATE = re.compile(r"([0-9]{1,4}|[a-z]{3,9})[-/., ]+([0-9]{1,2}|[a-z]{3,9})[-/., ]+([0-9]{1,4})\.?(?:(?:t|,? +)(.+))?")
_TIME = re.compile(r"([0-9]{1,2})(:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?) ?(?:([ap])\.?m\.?)? ?(z|[+-][0-9:]{2,5})?")


class DateReader:
    def __init__(self, date_order: str | None) -> None:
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
        elif len(third) < 4:
            raise BadContent(f"{quoted(cell)} does not give the year in full. Write it with four digits.")
        else:
            orders = self._orders if (first + second).isdigit() else ("mdy",) if first.isalpha() else ("dmy",)
            readings = [(third, second, first) if order == "dmy" else (third, first, second) for order in orders]
        days = set()
        for year, month, day in readings:
            with suppress(ValueError):
                days.add(date(int(year), _MONTHS.get(month) or int(month), int(day)))
        if len(days) > 1:
            raise BadContent(
                f"{quoted(cell)} could be {min(days)} or {max(days)}. Say which with --date-order dmy or mdy."
            )
        if not days:
            order = f" with --date-order {self._orders[0]}" * (len(self._orders) == 1)
            raise BadContent(f"{quoted(cell)} is not a valid date{order}. Write it like 2026-03-02.")
        return days.pop(), None if clock is None else _time(clock, cell, expected)


def _tidy(cell: str) -> str:
    return " ".join(cell.lower().split())


def _time(text: str, cell: str, expected: str) -> time:
    if parts := _TIME.fullmatch(text):
        hour, rest, half, offset = int(parts[1]), parts[2], parts[3], parts[4] or ""
        if half and hour <= 12:
            hour = hour % 12 + 12 * (half == "p")
        with suppress(ValueError):
            return time.fromisoformat(f"{hour:02}{rest}{offset.upper()}")
    raise BadContent(f"expected {expected}, but got {quoted(cell)}.")


def _iso(moment: datetime | time) -> str:
    precision = "milliseconds" if moment.microsecond and not moment.microsecond % 1000 else "auto"
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")
