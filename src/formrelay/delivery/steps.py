"""A runner's step settles the attempts that have ended, and claims the next. One commit's steps are made together."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct

from formrelay.base.clock import SECOND, Clock
from formrelay.delivery.backfill import send_after_late_attempt
from formrelay.delivery.claiming import Ask, Batch, Claim, claim
from formrelay.delivery.settling import Attempted, is_settled, settle
from formrelay.destinations.retries import Decision
from formrelay.store.engine.backend import LEASE_SECONDS, Leases
from formrelay.store.engine.transaction import EndedAttempt, Transaction


class Step(Struct):
    queue_id: int
    lease: str
    room: Callable[[int, bool], int]  # see `Run.room`
    ended: Sequence[Attempted] | None = None  # None at the start of a run
    under_way: Sequence[Batch] = ()
    in_doubt: bool = False  # an earlier try may have been committed, since the reply to a commit can be lost
    decisions: dict[int, Decision] = {}  # its outcome, by the delivery's number. It may hold those of other steps too


class Steps:
    def __init__(self, leases: Leases, clock: Clock) -> None:
        self._leases = leases
        self._clock = clock
        self._started_at = clock.now()

    def take(self, tx: Transaction, steps: list[Step]) -> list[Claim]:
        """A step whose queue another node has taken records no result, and claims nothing."""
        own = self._with_lease(tx, steps)
        unsettled = [each for each in own if each.ended and not _is_committed(tx, each)]
        decisions = settle(tx, [attempted for each in unsettled for attempted in each.ended or ()])
        for each in unsettled:
            each.decisions = decisions
        tx.effects.attempts = _for_metrics(own)

        now = self._clock.now()
        asks = [
            Ask(each.queue_id, each.room(len(each.under_way), each.ended is not None), each.under_way) for each in own
        ]
        # No delivery that was queued since then can have been attempted by a process that has crashed.
        claims = claim(tx, asks, now, fresh_since=max(self._started_at, now - LEASE_SECONDS * SECOND))
        if stopped := [ask for ask in asks if not (claims[ask.queue_id].batches or ask.under_way)]:
            self._leases.release(tx, [ask.queue_id for ask in stopped], notify=not all(ask.room for ask in stopped))
        return [claims.get(each.queue_id) or Claim() for each in steps]

    def _with_lease(self, tx: Transaction, steps: list[Step]) -> list[Step]:
        asked: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
        for each in steps:
            asked[each.lease, bool(each.ended or each.under_way)].append(each.queue_id)
        held: set[int] = set()
        for (lease, has_sent), queue_ids in asked.items():
            held.update((self._leases.held if has_sent else self._leases.acquire)(tx, queue_ids, lease))
        for each in steps:
            # A step that has been committed may have given up the queue itself.
            if each.queue_id not in held and not _is_committed(tx, each):
                each.decisions = {}
                self._after_late_attempts(tx, each.ended or ())
        return [each for each in steps if each.queue_id in held]

    def _after_late_attempts(self, tx: Transaction, ended: Sequence[Attempted]) -> None:
        for batch in (each.batch for each in ended):
            to = batch.destination
            if not (to.type.can_tell_late(to.settings) or to.is_notification):
                for each in batch.deliveries:
                    send_after_late_attempt(tx, to.id, each.respondent_id, self._clock.now())


def _is_committed(tx: Transaction, step: Step) -> bool:
    return bool(step.in_doubt and step.ended and is_settled(tx, step.ended[0]))


def _for_metrics(steps: list[Step]) -> list[EndedAttempt]:
    ended = []
    for step in steps:
        for attempted in step.ended or ():
            end = attempted.finished_at
            for delivery in attempted.batch.deliveries:
                decision = step.decisions.get(delivery.number)
                if (action := decision.action if decision else None) != "later":
                    ended.append(EndedAttempt(action, end - attempted.started_at, end - delivery.created_at))
    return ended
