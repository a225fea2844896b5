"""The geometry of the overview's chart. Widths are percentages, so that it fits any screen without scaling its text."""

from itertools import count

from msgspec import Struct

from formrelay.base.clock import DAY, HOUR, MINUTE
from formrelay.store.queries.activity import Period

HEIGHT = 160
_LEAST_HEIGHT = 2  # one failure among thousands must still be seen


class Span(Struct, frozen=True):
    name: str
    periods: int
    length: int


SPANS = {
    "hour": Span("hour", 30, 2 * MINUTE),
    "day": Span("24 hours", 24, HOUR),
    "week": Span("7 days", 28, 6 * HOUR),
    "month": Span("30 days", 30, DAY),
}


class Bar(Struct, frozen=True):
    period: Period
    left: float
    width: float
    delivered_height: float
    failed_height: float


class Chart(Struct, frozen=True):
    bars: list[Bar]
    top: int
    delivered: int
    failed: int
    height: int = HEIGHT


def draw(periods: list[Period]) -> Chart:
    most = max(period.delivered + period.failed for period in periods)
    # Each of these halves into a whole number, for the middle line.
    top: int = next(step * 10**power for power in count() for step in (2, 4, 6, 10) if step * 10**power >= most)
    slot = 100 / len(periods)

    def height(amount: int) -> float:
        return round(max(HEIGHT * amount / top, _LEAST_HEIGHT), 1) if amount else 0

    bars = [
        Bar(each, round((index + 0.15) * slot, 2), round(0.7 * slot, 2), height(each.delivered), height(each.failed))
        for index, each in enumerate(periods)
    ]
    return Chart(bars, top, sum(each.delivered for each in periods), sum(each.failed for each in periods))
