"""Works through one queue, until it is empty or must wait: it claims, sends and settles."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import ExitStack
from functools import partial
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from formrelay.base.clock import Clock
from formrelay.base.errors import FormrelayError, Unavailable
from formrelay.delivery.attempt_log import log_attempt
from formrelay.delivery.claiming import Batch, Claim
from formrelay.delivery.outbound import OpenSessions, Outbound
from formrelay.delivery.settling import Attempted
from formrelay.delivery.steps import Step, Steps
from formrelay.destinations.interface import AnyMessage, Origin
from formrelay.destinations.retries import Result
from formrelay.forms.answers import Revision
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import revisions
from formrelay.store.queries.deliveries import Delivery

log = logging.getLogger(__name__)

_STORE_RETRY_SECONDS = 0.5


class Run(Protocol):
    """One run of one queue, as the dispatcher controls it."""

    woken: asyncio.Event  # set when the queue has changed

    def room(self, under_way: int, has_attempted: bool) -> int:
        """How many more attempts may start now."""

    def occupy(self, under_way: int) -> None:
        """Report how many attempts are under way."""


class Start(Struct, frozen=True):
    lease: str
    claim: Claim


class Runner:
    def __init__(self, database: Database, outbound: Outbound, clock: Clock) -> None:
        self._database = database
        self._outbound = outbound
        self._clock = clock
        self._leases = database.backend.leases
        self._take_steps = Steps(self._leases, clock).take

    def claim_first(self, tx: Transaction, rooms: dict[int, int]) -> dict[int, Start]:
        """Make the first claim of runs that have yet to start, so that they need no commit of their own for it.

        `rooms` has, by queue, how many attempts may start.
        """
        lease = self._leases.current

        def first_step(queue_id: int) -> Step:
            return Step(queue_id, lease, lambda *_: rooms[queue_id])

        claims = self._take_steps(tx, [*map(first_step, rooms)])
        return {queue_id: Start(lease, claim) for queue_id, claim in zip(rooms, claims, strict=True)}

    async def run(self, owner_id: int, queue_id: int, run: Run, start: Start | None) -> None:
        lease = start.lease if start else self._leases.current  # a run ends with the lease that it began under
        claim = start.claim if start else await self._step(owner_id, Step(queue_id, lease, run.room))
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
                step = Step(queue_id, lease, run.room, [*filter(None, ended)], [*under_way.values()])
                claim = await self._step(owner_id, step)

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

    async def _step(self, owner_id: int, step: Step) -> Claim:
        """It waits for a full disk or an absent database. Results are kept meanwhile, so no attempt is repeated."""
        while True:
            try:
                claim = await self._database.write_together(owner_id, self._take_steps, step, last=True)
                break
            except Unavailable:
                step.in_doubt = not self._database.backend.embedded
                await asyncio.sleep(_STORE_RETRY_SECONDS)
        for attempted in step.ended or ():
            log_attempt(attempted, step.decisions)
        return claim

    async def _attempt(self, sessions: OpenSessions, batch: Batch, lease: str) -> Attempted | None:
        """None if the lease may have ended, or if the batch's submissions were erased since the claim."""
        started_at = self._clock.now()
        try:
            messages = await self._messages(batch)
            if not messages:
                return None
            if not self._leases.may_send(lease):
                await asyncio.sleep(_STORE_RETRY_SECONDS)
                return None
            if len(messages) < len(batch.deliveries):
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

    async def _messages(self, batch: Batch) -> dict[str, AnyMessage]:
        """By delivery id. One small delivery, the usual case, shares its query with other runners."""
        destination, first = batch.destination, batch.deliveries[0]
        while True:
            try:
                if len(batch.deliveries) == 1 and not destination.type.inspects_receiver:
                    revision = await self._database.look_up(revisions.to_send, first.number)
                    if not isinstance(revision, str):
                        return self._made(batch, None, [(first, revision, False)])
                return await self._database.read(partial(self._read_messages, batch))
            except Unavailable:
                await asyncio.sleep(_STORE_RETRY_SECONDS)

    def _read_messages(self, batch: Batch, tx: Transaction) -> dict[str, AnyMessage]:
        """A batch ends at its first large submission, so that its memory is bounded."""
        loaded = revisions.to_send(tx, [each.number for each in batch.deliveries])
        carried: list[tuple[Delivery, Revision | None, bool]] = []
        for delivery in batch.deliveries:
            if isinstance(revision := loaded.get(delivery.number), str):
                carried.append((delivery, revisions.find(tx, delivery.respondent_id, delivery.revision), True))
                break
            carried.append((delivery, revision, False))
        return self._made(batch, self._outbound.origin(tx, batch.destination), carried)

    def _made(
        self, batch: Batch, origin: Origin | None, carried: list[tuple[Delivery, Revision | None, bool]]
    ) -> dict[str, AnyMessage]:
        """`carried` has each delivery with its revision, if that is still there, and whether it is large."""
        make = self._outbound.message_maker(batch.destination, origin)
        return {
            delivery.id: make(delivery.id, revision, delivery.event, large)
            for delivery, revision, large in carried
            if revision and (delivery.event == "deleted" or not revision.deleted)
        }
