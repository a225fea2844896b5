"""Works through one queue, one delivery at a time, until it is empty or must wait."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from formrelay.base.clock import SECOND, Clock, iso_seconds
from formrelay.base.errors import FormrelayError, Unavailable
from formrelay.delivery import queue
from formrelay.delivery.outbound import OpenSessions, Outbound
from formrelay.delivery.queue import Attempted, Claimed
from formrelay.destinations.interface import AnyMessage
from formrelay.destinations.retries import Decision, Result
from formrelay.destinations.urls import host_of
from formrelay.store.engine.backend import LEASE_SECONDS
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import EndedAttempt, Transaction
from formrelay.store.queries import revisions

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_STORE_RETRY_SECONDS = 0.5
_DELIVERIES_AT_A_TIME = 1

MayContinue = Callable[[bool], bool]
"""Asked before each claim whether the run may continue, and told whether it has just made an attempt."""


class Runner:
    def __init__(self, database: Database, outbound: Outbound, clock: Clock) -> None:
        self._database = database
        self._outbound = outbound
        self._clock = clock
        self._leases = database.backend.leases
        self._started_at = clock.now()

    def _fresh_since(self) -> int:
        """No delivery that was queued since then can have been attempted by a process that has crashed."""
        return max(self._started_at, self._clock.now() - LEASE_SECONDS * SECOND)

    async def run(self, owner_id: int, queue_id: int, may_continue: MayContinue) -> None:
        lease = self._leases.current  # a run ends with the lease that it began under
        settle_and_claim = partial(self._settle_and_claim, owner_id, queue_id, lease, may_continue)
        claimed: list[Claimed] = []
        if self._database.backend.embedded and may_continue(False):
            # No other process runs queues, so the first attempt need not wait for a commit.
            claimed = await _when_store_is_up(
                lambda: self._database.read(
                    lambda tx: queue.claimed_when_queued(tx, queue_id, self._clock.now(), self._fresh_since())
                )
            )
        claimed = claimed or await settle_and_claim([])
        async with self._outbound.sessions() as sessions:
            while claimed:
                claimed = await settle_and_claim(await self._attempt(sessions, claimed, lease))

    async def _settle_and_claim(
        self, owner_id: int, queue_id: int, lease: str, may_continue: MayContinue, ended: Sequence[Attempted]
    ) -> list[Claimed]:
        decisions: list[Decision | None] = []
        in_doubt = False  # whether an earlier try got as far as its commit, whose reply may have been lost

        def change(tx: Transaction) -> list[Claimed]:
            nonlocal decisions, in_doubt
            if not (self._leases.holds if ended else self._leases.acquire)(tx, queue_id, lease):
                decisions = []
                return []
            if ended and not (in_doubt and queue.is_settled(tx, ended[0])):
                decisions = queue.settle(tx, ended)
            tx.effects.attempts = list(map(_for_metrics, ended, decisions))
            in_doubt = not self._database.backend.embedded
            continuing = may_continue(bool(ended))
            limit = _DELIVERIES_AT_A_TIME if continuing else 0
            claimed = queue.claim(tx, queue_id, self._clock.now(), limit, self._fresh_since())
            if not claimed:
                self._leases.release(tx, queue_id, notify=not continuing)
            return claimed

        claimed = await _when_store_is_up(lambda: self._database.write(owner_id, change))
        for attempted, decision in zip(ended, decisions, strict=False):
            if decision:
                _log(attempted, decision)
        return claimed

    async def _attempt(self, sessions: OpenSessions, claimed: list[Claimed], lease: str) -> list[Attempted]:
        """Leaves out a delivery whose submission was erased since the claim, and all if the lease may have ended."""
        started_at = self._clock.now()
        try:
            messages = await _when_store_is_up(lambda: self._database.read(partial(self._messages, claimed)))
            claimed = [each for each in claimed if each.delivery.id in messages]
            if not claimed:
                return []
            if not self._leases.may_send(lease):
                await asyncio.sleep(_STORE_RETRY_SECONDS)
                return []
            started_at = self._clock.now()
            results = await sessions.send(list(messages.values()))
        except Exception as error:
            if not isinstance(error, FormrelayError):
                log.exception("Delivery %s could not be built", claimed[0].delivery.id)
            reason = str(error) if isinstance(error, FormrelayError) else "See the server's log."
            results = [Result("permanent", error=f"The delivery could not be built. {reason}")] * len(claimed)
        finished_at = self._clock.now()
        return [Attempted(*pair, started_at, finished_at) for pair in zip(claimed, results, strict=True)]

    def _messages(self, claimed: list[Claimed], tx: Transaction) -> dict[str, AnyMessage]:
        messages = {}
        for each in claimed:
            delivery = each.delivery
            revision, large = revisions.to_send(tx, delivery.respondent_id, delivery.revision)
            if revision and (delivery.event == "deleted" or not revision.deleted):
                messages[delivery.id] = self._outbound.message(
                    delivery.id, each.destination, revision, delivery.event, large=large
                )
        return messages


def _for_metrics(attempted: Attempted, decision: Decision | None) -> EndedAttempt:
    action, end = decision.action if decision else None, attempted.finished_at
    return EndedAttempt(action, end - attempted.started_at, end - attempted.claimed.delivery.created_at)


async def _when_store_is_up(use_store: Callable[[], Awaitable[_T]]) -> _T:
    """Try until a full disk or an absent database is back. Results are kept meanwhile, so no attempt is repeated."""
    while True:
        try:
            return await use_store()
        except Unavailable:
            await asyncio.sleep(_STORE_RETRY_SECONDS)


def _log(attempted: Attempted, decision: Decision) -> None:
    delivery, destination, result = attempted.claimed.delivery, attempted.claimed.destination, attempted.result
    level, consequence = logging.INFO, "delivered"
    match decision.action:
        case "retry":
            level, consequence = (
                logging.WARNING,
                f"next attempt at {iso_seconds(attempted.finished_at + decision.wait)}",
            )
        case "fail":
            level, consequence = logging.ERROR, "failed, and moved to the error queue"
        case "hold":
            level, consequence = logging.ERROR, f"queue {delivery.queue_id} is held until its owner resumes it"
    log.log(
        level,
        "%s (%s) to destination %d at %s, attempt %d: %s in %d ms; %s",
        delivery.id,
        delivery.event,
        destination.id,
        host_of(destination.settings.url),
        delivery.tries + 1,
        result.status or (result.error or "accepted").rstrip("."),
        attempted.finished_at - attempted.started_at,
        consequence,
    )
