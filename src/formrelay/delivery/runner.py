"""Works through one queue, one attempt at a time, until it is empty or must wait."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from formrelay.clock import Clock, iso_seconds
from formrelay.delivery import transitions
from formrelay.delivery.courier import Courier, Parcel
from formrelay.delivery.transitions import Result, Turn
from formrelay.destinations.retries import Outcome, Verdict
from formrelay.destinations.urls import host_of
from formrelay.errors import FormrelayError, Unavailable
from formrelay.forms.answers import Revision
from formrelay.store import revisions
from formrelay.store.database import Database
from formrelay.store.deliveries import Delivery
from formrelay.store.transaction import Transaction

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_STORE_RETRY_SECONDS = 0.5


class Runner:
    def __init__(self, database: Database, courier: Courier, clock: Clock) -> None:
        self._database = database
        self._courier = courier
        self._clock = clock

    async def run(self, owner_id: int, queue_id: int, go_on: Callable[[bool], bool]) -> None:
        """`go_on` is asked before each attempt, and told whether one has just been made."""
        try:
            turn = None
            if self._database.backend.embedded and go_on(False):
                # No other process runs queues, so the first attempt need not wait for a commit.
                peek = partial(transitions.peek, queue_id=queue_id, now=self._clock.now())
                turn = await _patiently(lambda: self._database.read(peek))
            turn = turn or await self._step(owner_id, queue_id, None, go_on)
            while turn:
                turn = await self._step(owner_id, queue_id, await self._attempt(turn), go_on)
        finally:
            await self._courier.transports.release(queue_id)

    async def _step(
        self, owner_id: int, queue_id: int, result: Result | None, go_on: Callable[[bool], bool]
    ) -> Turn | None:
        backend = self._database.backend

        def step(tx: Transaction) -> tuple[Verdict | None, Turn | None]:
            if not (backend.holds if result else backend.claim)(tx, queue_id):
                return None, None
            verdict = transitions.record(tx, result) if result else None
            turn = transitions.advance(tx, queue_id, self._clock.now(), go_on=go_on(result is not None))
            if turn is None:
                backend.release(tx, queue_id)
            return verdict, turn

        verdict, turn = await _patiently(lambda: self._database.write(owner_id, step))
        if result and verdict:
            _log(result, verdict)
        return turn

    async def _attempt(self, turn: Turn) -> Result | None:
        """None if the submission was erased since the delivery was taken."""
        delivery, started_at = turn.delivery, self._clock.now()
        try:
            revision, large = await _patiently(lambda: self._database.read(partial(_load, delivery)))
            if revision is None or (revision.deleted and delivery.event != "deleted"):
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


def _load(delivery: Delivery, tx: Transaction) -> tuple[Revision | None, bool]:
    which = delivery.submission_id, delivery.revision
    return revisions.find(tx, *which), revisions.is_large(tx, *which)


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
