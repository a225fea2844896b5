"""A workbook's value as the text that its cell shows, but with dates in ISO 8601 and no digit rounded away."""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal

_ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2}|FFF[EF])_")
_LITERAL = r'"[^"]*"|\\.|[_*].|\[[^\]]*\]'
_MASK = re.compile(r'(?:"[^"]*"|\\.|[-+()/ 0#])+')
_MASK_PART = re.compile(r'"([^"]*)"|\\(.)|([0#])|(.)')


class Formatted(str):
    """The text of a number or date cell. `plain` is its value, which no decimal mark or date order can change."""

    plain: str

    @classmethod
    def of(cls, text: str, plain: str) -> "Formatted":
        cell = cls(text)
        cell.plain = plain
        return cell


def in_full(cell: str) -> str:
    """A cell's text, with the time of day that a date's format hides."""
    hides_time = isinstance(cell, Formatted) and cell.plain.startswith(f"{cell}T") and cell.plain != f"{cell}T00:00:00"
    return cell.plain if isinstance(cell, Formatted) and hides_time else str(cell)


def displayed(value: object, number_format: str) -> str:
    match value:
        case str():
            return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value).replace("\r\n", "\n")
        case bool():
            return "TRUE" if value else "FALSE"
        case int() | float():
            return _number(value, number_format.partition(";")[0])
        case datetime() if "UTC" in number_format:
            return value.isoformat(timespec="milliseconds" if value.microsecond else "seconds") + "Z"
        case datetime():
            shows_time = "h" in re.sub(_LITERAL, "", number_format).lower()
            return Formatted.of((value if shows_time else value.date()).isoformat(), value.isoformat())
        case date() | time():
            return value.isoformat()
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' if value.days < 0 else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _number(value: float, number_format: str) -> Formatted:
    # Spreadsheets show 15 digits. What lies beyond is binary noise, as in 0.1 + 0.2.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    code = re.sub(_LITERAL, "", number_format).partition("E")[0]
    percent = "%" * ("%" in code)
    whole, _, fraction = f"{number.scaleb(2) if percent else number:f}".partition(".")
    whole_code, _, fraction_code = code.partition(".")
    whole = whole.zfill(whole_code.count("0") + (number < 0))
    fraction = fraction.ljust(fraction_code.count("0"), "0")
    plain = f"{whole}.{fraction}".rstrip(".") + percent
    is_mask = whole_code.count("0") + whole_code.count("#") > 0 and _MASK.fullmatch(number_format)
    return Formatted.of(_masked(plain, number_format) if is_mask and plain.isdigit() else plain, plain)


def _masked(digits: str, mask: str) -> str:
    """Apply a number format for ids and phone numbers: 14 in the format `"S-"000` shows as S-014."""
    parts = _MASK_PART.findall(mask)
    first = next(index for index, (_, _, digit, _) in enumerate(parts) if digit)
    shown = ""
    for index, (in_quotes, escaped, digit, bare) in reversed(list(enumerate(parts))):
        if digit:
            kept = 0 if index == first else -1
            digits, shown = digits[:kept], digits[kept:] + shown
        else:
            shown = in_quotes + escaped + bare + shown
    return shown.strip()
