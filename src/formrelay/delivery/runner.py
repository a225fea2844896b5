"""Works through one queue, one attempt at a time, until it is empty or must wait."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from formrelay.base.clock import Clock, iso_seconds
from formrelay.base.errors import FormrelayError, Unavailable
from formrelay.delivery import queue
from formrelay.delivery.courier import Courier, Parcel
from formrelay.delivery.queue import Result, Turn
from formrelay.destinations.retries import Outcome, Verdict
from formrelay.destinations.urls import host_of
from formrelay.forms.answers import Revision
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import EndedAttempt, Transaction
from formrelay.store.queries import attempts, revisions
from formrelay.store.queries.deliveries import Delivery

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_STORE_RETRY_SECONDS = 0.5


class Runner:
    def __init__(self, database: Database, courier: Courier, clock: Clock) -> None:
        self._database = database
        self._courier = courier
        self._clock = clock
        self._leases = database.backend.leases

    async def run(self, owner_id: int, queue_id: int, go_on: Callable[[bool], bool]) -> None:
        """`go_on` is asked before each attempt, and told whether one has just been made."""
        lease = self._leases.current  # a run ends with the lease that it began under
        try:
            turn = None
            if self._database.backend.embedded and go_on(False):
                # No other process runs queues, so the first attempt need not wait for a commit.
                peek = partial(queue.peek, queue_id=queue_id, now=self._clock.now())
                turn = await _patiently(lambda: self._database.read(peek))
            turn = turn or await self._step(owner_id, queue_id, lease, None, go_on)
            while turn:
                turn = await self._step(owner_id, queue_id, lease, await self._attempt(turn, lease), go_on)
        finally:
            await self._courier.transports.release(queue_id)

    async def _step(
        self, owner_id: int, queue_id: int, lease: str, result: Result | None, go_on: Callable[[bool], bool]
    ) -> Turn | None:
        verdict: Verdict | None = None
        in_doubt = False  # whether an earlier try got as far as its commit, whose reply may have been lost

        def step(tx: Transaction) -> Turn | None:
            nonlocal verdict, in_doubt
            if not (self._leases.holds if result else self._leases.claim)(tx, queue_id, lease):
                verdict = None
                return None
            if result:
                if not (in_doubt and _is_recorded(tx, result)):
                    verdict = queue.record(tx, result)
                tx.effects.attempt = _ended(result, verdict)
            in_doubt = not self._database.backend.embedded
            going_on = go_on(result is not None)
            turn = queue.advance(tx, queue_id, self._clock.now(), go_on=going_on)
            if turn is None:
                self._leases.release(tx, queue_id, hint=not going_on)
            return turn

        turn = await _patiently(lambda: self._database.write(owner_id, step))
        if result and verdict:
            _log(result, verdict)
        return turn

    async def _attempt(self, turn: Turn, lease: str) -> Result | None:
        """None if, since the delivery was taken, its submission was erased or the lease may have run out."""
        delivery, started_at = turn.delivery, self._clock.now()
        try:
            revision, large = await _patiently(lambda: self._database.read(partial(_load, delivery)))
            if revision is None or (revision.deleted and delivery.event != "deleted"):
                return None
            if not self._leases.may_send(lease):
                await asyncio.sleep(_STORE_RETRY_SECONDS)
                return None
            started_at = self._clock.now()
            outcome = await self._courier.send(
                Parcel(delivery.id, turn.destination, revision, delivery.event), large=large
            )
        except Exception as error:
            if not isinstance(error, FormrelayError):
                log.exception("Delivery %s could not be built", delivery.id)
            reason = str(error) if isinstance(error, FormrelayError) else "See the server's log."
            outcome = Outcome(error=f"The delivery could not be built. {reason}")
            return Result(turn, outcome, started_at, self._clock.now(), unbuildable=True)
        return Result(turn, outcome, started_at, self._clock.now())


def _is_recorded(tx: Transaction, result: Result) -> bool:
    last = attempts.of_delivery(tx, result.turn.delivery.number)[-1:]
    return [(each.started_at, each.finished_at) for each in last] == [(result.started_at, result.finished_at)]


def _ended(result: Result, verdict: Verdict | None) -> EndedAttempt:
    action, end = verdict.action if verdict else None, result.finished_at
    return EndedAttempt(action, end - result.started_at, end - result.turn.delivery.created_at)


def _load(delivery: Delivery, tx: Transaction) -> tuple[Revision | None, bool]:
    return revisions.to_send(tx, delivery.respondent_id, delivery.revision)


async def _patiently(use_store: Callable[[], Awaitable[_T]]) -> _T:
    """Outlast a full disk or an absent database. A result is kept meanwhile, so that its attempt is not repeated."""
    while True:
        try:
            return await use_store()
        except Unavailable:
            await asyncio.sleep(_STORE_RETRY_SECONDS)


def _log(result: Result, verdict: Verdict) -> None:
    delivery, destination = result.turn.delivery, result.turn.destination
    level, sequel = logging.INFO, "delivered"
    match verdict.action:
        case "retry":
            level, sequel = logging.WARNING, f"next attempt at {iso_seconds(result.finished_at + verdict.wait)}"
        case "fail":
            level, sequel = logging.ERROR, "failed, and moved to the error queue"
        case "hold":
            level, sequel = logging.ERROR, f"queue {delivery.queue_id} is held until its owner resumes it"
    log.log(
        level,
        "%s (%s) to destination %d at %s, attempt %d: %s in %d ms; %s",
        delivery.id,
        delivery.event,
        destination.id,
        host_of(destination.settings.url),
        delivery.tries + 1,
        result.outcome.status or (result.outcome.error or "").rstrip("."),
        result.finished_at - result.started_at,
        sequel,
    )
