"""Limits the rate of wrong passwords. Each process keeps its own counts."""

from collections import OrderedDict

from formrelay.base.clock import DAY, HOUR, MINUTE, SECOND, Clock
from formrelay.base.errors import TooOften

Source = tuple[str, ...]
"""What guesses are counted against: a kind from `_FREE_GUESSES`, and which one of that kind."""

_FREE_GUESSES = {"browser": 5, "email from network": 5, "email": 20, "network": 30}
_FIRST_WAIT = 15 * SECOND
_LONGEST_WAIT = 15 * MINUTE
_MOST_SOURCES = 100_000


class PasswordLimit:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._wrong: OrderedDict[Source, tuple[int, int]] = OrderedDict()  # how many, and when last; oldest first

    def admit(self, sources: list[Source]) -> None:
        """Refuse a password attempt that comes too soon. Any other counts as wrong until `was_right` is called.

        So many attempts at once gain nothing.
        """
        now = self._clock.now()
        while self._wrong and (len(self._wrong) > _MOST_SOURCES or next(iter(self._wrong.values()))[1] < now - DAY):
            self._wrong.popitem(last=False)
        if (wait := max(map(self._free_at, sources)) - now) > 0:
            words = f"{-(-wait // MINUTE)} minutes" if wait > MINUTE else "a minute"
            raise TooOften(f"Too many wrong passwords. Try again in {words}.")
        for source in sources:
            count, last = self._wrong.pop(source, (0, now))
            # One is forgiven for each quiet hour, or an office's typing mistakes would add up over the months.
            self._wrong[source] = max(0, count - (now - last) // HOUR) + 1, now

    def was_right(self, sources: list[Source]) -> None:
        for source in sources:
            count, last = self._wrong.get(source, (0, 0))
            # A count that others share is not cleared, or signing in to one account would buy guesses at another.
            if count > 1 and source[0] in ("email", "network"):
                self._wrong[source] = count - 1, last
            else:
                self._wrong.pop(source, None)

    def _free_at(self, source: Source) -> int:
        count, last = self._wrong.get(source, (0, 0))
        over = count - _FREE_GUESSES[source[0]]
        return 0 if over < 0 else last + min(_FIRST_WAIT << min(over, 10), _LONGEST_WAIT)
