"""Which faults can explain a late arrival or a repeat in one queue."""

from benchmarks.soak.receivers.http import BUSY
from benchmarks.soak.record import Arrival, Fault, Record
from benchmarks.soak.survey import Route

HOLD_UP_SECONDS = 30  # for how long overlapping faults can keep one delivery waiting
_UNRECORDED_SECONDS = 10  # for how long a result can wait for the store, or for the locks of a frozen node
_AFTERMATH_SECONDS = 3  # for how long after a fault's end the attempts that it caught can still arrive


class Excuses:
    """A fault explains at most as many events as can be under way in the queue, and each of them once."""

    def __init__(self, route: Route, record: Record) -> None:
        # A queue continues beside a frozen attempt only once the lease has run out. Tables refuse what comes late.
        takeovers = [each for each in record.faults if each.kind == "long freeze"]
        # A receiver that answers 503 takes nothing, so there is nothing to repeat.
        breaks = [
            each for each in record.faults if each.kind == "kill" or (each.target == route.name and each.manner != BUSY)
        ]
        if route.kind == "mirror":  # its attempts note their files in the store, and a late one is followed by a repair
            breaks += [each for each in record.faults if each.kind in ("store restart", "long freeze")]
        self._at_once = route.at_once
        self._for_lateness = _unused(takeovers if route.kind != "tables" else [])
        self._for_repeats = _unused(takeovers + breaks)

    def explain_lateness(self, arrival: Arrival) -> bool:
        return any(
            fault.began_at <= arrival.at <= fault.ended_at + _AFTERMATH_SECONDS and self._use(explained, arrival)
            for fault, explained in self._for_lateness
        )

    def explain_repeat(self, earlier: Arrival, repeat: Arrival) -> bool:
        """The fault must have struck before the earlier attempt's result was recorded."""
        return any(
            fault.began_at - _UNRECORDED_SECONDS <= earlier.at <= fault.ended_at + _AFTERMATH_SECONDS
            and fault.began_at <= repeat.at <= fault.ended_at + HOLD_UP_SECONDS
            and self._use(explained, repeat)
            for fault, explained in self._for_repeats
        )

    def _use(self, explained: set[tuple[int, int, str]], arrival: Arrival) -> bool:
        event = arrival.respondent_id, arrival.revision, arrival.event
        if event in explained or len(explained) == self._at_once:
            return False
        explained.add(event)
        return True


def _unused(faults: list[Fault]) -> list[tuple[Fault, set[tuple[int, int, str]]]]:
    """Each with the events that it has explained. The first to end is used first, since later ones explain more."""
    return [(fault, set()) for fault in sorted(faults, key=lambda each: each.ended_at)]
