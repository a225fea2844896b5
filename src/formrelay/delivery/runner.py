"""Works through one queue, until it is empty or must wait: it claims, sends and settles."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from formrelay.base.clock import SECOND, Clock, iso_seconds
from formrelay.base.errors import FormrelayError, Unavailable
from formrelay.delivery import claiming
from formrelay.delivery.claiming import Batch, Claim, claimed_when_queued
from formrelay.delivery.outbound import OpenSessions, Outbound
from formrelay.delivery.settling import Attempted, is_settled, settle
from formrelay.destinations.interface import AnyMessage
from formrelay.destinations.retries import Decision, Result
from formrelay.destinations.urls import host_of
from formrelay.store.engine.backend import LEASE_SECONDS
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import EndedAttempt, Transaction
from formrelay.store.queries import revisions
from formrelay.store.queries.deliveries import Delivery

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_STORE_RETRY_SECONDS = 0.5


class Run(Protocol):
    """One run of one queue, as the dispatcher controls it."""

    woken: asyncio.Event  # set when the queue has changed

    def room(self, under_way: int, has_attempted: bool) -> int:
        """How many more attempts may start now."""

    def occupy(self, under_way: int) -> None:
        """Report how many attempts are under way."""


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

    async def run(self, owner_id: int, queue_id: int, run: Run) -> None:
        lease = self._leases.current  # a run ends with the lease that it began under
        settle_and_claim = partial(self._settle_and_claim, owner_id, queue_id, lease, run)
        claim = Claim()
        if self._database.backend.embedded and run.room(0, False):
            # No other process runs queues, so the first attempt need not wait for a commit.
            read = partial(
                claimed_when_queued, queue_id=queue_id, now=self._clock.now(), fresh_since=self._fresh_since()
            )
            claim = await _when_store_is_up(lambda: self._database.read(read))
        if not claim.batches:
            claim = await settle_and_claim(None, [])
        under_way: dict[asyncio.Task[Attempted | None], Batch] = {}
        async with self._outbound.sessions() as sessions, asyncio.TaskGroup() as tasks:
            while claim.batches or under_way:
                if claim.parallel == 1 and not under_way:
                    ended = [await self._attempt(sessions, claim.batches[0], lease)]
                else:
                    under_way |= {
                        tasks.create_task(self._attempt(sessions, each, lease)): each for each in claim.batches
                    }
                    run.occupy(len(under_way))
                    await self._until_something_changes(under_way, run, claim)
                    ended = [task.result() for task in under_way if task.done()]
                    under_way = {task: batch for task, batch in under_way.items() if not task.done()}
                    run.occupy(len(under_way))
                claim = await settle_and_claim(list(filter(None, ended)), list(under_way.values()))

    async def _until_something_changes(self, under_way: Collection[asyncio.Task[Any]], run: Run, claim: Claim) -> None:
        """Wait until an attempt ends or, if there is room for another, until a delivery is added or becomes due."""
        waits: list[asyncio.Future[Any]] = [*under_way]
        with ExitStack() as stack:
            if len(under_way) < claim.parallel:
                waits.append(asyncio.create_task(run.woken.wait()))
                stack.callback(waits[-1].cancel)
                if claim.due_at is not None and (claim.due_at > self._clock.now() or run.room(len(under_way), True)):
                    stack.callback(self._clock.call_at(claim.due_at, run.woken.set).cancel)
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        run.woken.clear()

    async def _settle_and_claim(
        self, owner_id: int, queue_id: int, lease: str, run: Run, ended: list[Attempted] | None, under_way: list[Batch]
    ) -> Claim:
        """`ended` is None at the start of a run."""
        decisions: list[list[Decision | None]] = []
        in_doubt = False  # whether an earlier try got as far as its commit, whose reply may have been lost

        def change(tx: Transaction) -> Claim:
            nonlocal decisions, in_doubt
            if not (self._leases.holds if ended or under_way else self._leases.acquire)(tx, queue_id, lease):
                decisions = []
                return Claim()
            if ended and not (in_doubt and is_settled(tx, ended[0])):
                decisions = settle(tx, ended)
            tx.effects.attempts = [
                each for pair in zip(ended or (), decisions, strict=False) for each in _for_metrics(*pair)
            ]
            in_doubt = not self._database.backend.embedded
            room = run.room(len(under_way), ended is not None)
            claim = claiming.claim(tx, queue_id, self._clock.now(), room, under_way, self._fresh_since())
            if not claim.batches and not under_way:
                self._leases.release(tx, queue_id, notify=not room)
            return claim

        claim = await _when_store_is_up(lambda: self._database.write(owner_id, change))
        for attempted, decided in zip(ended or (), decisions, strict=False):
            _log(attempted, decided)
        return claim

    async def _attempt(self, sessions: OpenSessions, batch: Batch, lease: str) -> Attempted | None:
        """None if the lease may have ended, or if the batch's submissions were erased since the claim."""
        started_at = self._clock.now()
        try:
            messages = await _when_store_is_up(lambda: self._database.read(partial(self._messages, batch)))
            if not messages:
                return None
            if not self._leases.may_send(lease):
                await asyncio.sleep(_STORE_RETRY_SECONDS)
                return None
            batch = replace(batch, deliveries=[each for each in batch.deliveries if each.id in messages])
            started_at = self._clock.now()
            results = await sessions.send(list(messages.values()))
        except Exception as error:
            if not isinstance(error, FormrelayError):
                log.exception("Delivery %s could not be built", batch.deliveries[0].id)
            if len(batch.deliveries) > 1:  # so that the one that is at fault fails alone
                return await self._attempt(sessions, replace(batch, deliveries=batch.deliveries[:1]), lease)
            reason = str(error) if isinstance(error, FormrelayError) else "See the server's log."
            results = [Result("permanent", error=f"The delivery could not be built. {reason}")]
        return Attempted(batch, results, started_at, self._clock.now())

    def _messages(self, batch: Batch, tx: Transaction) -> dict[str, AnyMessage]:
        """By delivery id. A batch ends at its first large submission, so that its memory is bounded."""
        make = self._outbound.message_maker(batch.destination, self._outbound.origin(tx, batch.destination))
        messages = {}
        loaded = revisions.to_send(tx, [each.number for each in batch.deliveries])
        for delivery in batch.deliveries:
            revision = loaded.get(delivery.number)
            large = revision is None and delivery.number in loaded
            if large:
                revision = revisions.find(tx, delivery.respondent_id, delivery.revision)
            if revision and (delivery.event == "deleted" or not revision.deleted):
                messages[delivery.id] = make(delivery.id, revision, delivery.event, large)
                if large:
                    break
        return messages


def _for_metrics(attempted: Attempted, decisions: list[Decision | None]) -> Iterator[EndedAttempt]:
    end = attempted.finished_at
    for delivery, decision in zip(attempted.batch.deliveries, decisions, strict=True):
        if not decision or decision.action != "later":
            yield EndedAttempt(
                decision.action if decision else None, end - attempted.started_at, end - delivery.created_at
            )


async def _when_store_is_up(use_store: Callable[[], Awaitable[_T]]) -> _T:
    """Try until a full disk or an absent database is back. Results are kept meanwhile, so no attempt is repeated."""
    while True:
        try:
            return await use_store()
        except Unavailable:
            await asyncio.sleep(_STORE_RETRY_SECONDS)


def _log(attempted: Attempted, decisions: list[Decision | None]) -> None:
    """One line for each delivery that failed, and one for all of a batch that ended in another way."""
    counts, logged = Counter(each.action for each in decisions if each), set()
    for delivery, result, decision in zip(attempted.batch.deliveries, attempted.results, decisions, strict=True):
        if decision and decision.action == "fail":
            _log_one(attempted, delivery, result, decision, 0)
        elif decision and decision.action not in logged:
            logged.add(decision.action)
            _log_one(attempted, delivery, result, decision, counts[decision.action] - 1)


def _log_one(attempted: Attempted, delivery: Delivery, result: Result, decision: Decision, others: int) -> None:
    destination = attempted.batch.destination
    which = f"{delivery.id} and {others} more" if others else delivery.id
    next_at = iso_seconds(attempted.finished_at + decision.wait)
    level, consequence = logging.INFO, "delivered"
    match decision.action:
        case "later":
            log.info("%s to destination %d waits until %s. %s", which, destination.id, next_at, result.error)
            return
        case "retry":
            level, consequence = logging.WARNING, f"next attempt at {next_at}"
        case "fail":
            level, consequence = logging.ERROR, "failed, and moved to the error queue"
        case "hold":
            level, consequence = logging.ERROR, f"queue {delivery.queue_id} is held until its owner resumes it"
    log.log(
        level,
        "%s (%s) to destination %d at %s, attempt %d: %s in %d ms; %s",
        which,
        delivery.event,
        destination.id,
        host_of(destination.settings.url),
        delivery.tries + 1,
        result.status or (result.error or "accepted").rstrip("."),
        attempted.finished_at - attempted.started_at,
        consequence,
    )
