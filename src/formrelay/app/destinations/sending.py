"""Sending to a destination when its owner asks: a backfill, and a test."""

from collections import Counter
from functools import partial

from msgspec.structs import replace

from formrelay.app.access import Caller, find_destination
from formrelay.app.destinations.backfilling import run_backfill
from formrelay.app.destinations.configuration import form_versions
from formrelay.app.destinations.inventory import with_inventory
from formrelay.app.submissions.reading import find_revision
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, Conflict
from formrelay.base.plurals import counted
from formrelay.delivery import backfill
from formrelay.delivery.outbound import Outbound
from formrelay.destinations.events import Event, event_to_repeat
from formrelay.destinations.interface import AnyMessage
from formrelay.payloads.made_up import made_up_revision
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries.attempts import Attempt
from formrelay.store.queries.identifiers import new_delivery_ids


class CountNotAgreed(Conflict):
    """A backfill would send more than its caller has agreed to."""


class NotChecked(Conflict):
    """A backfill found nothing to send, but could not ask the receiver whether it has lost something."""


class Sending:
    def __init__(self, database: Database, outbound: Outbound, clock: Clock) -> None:
        self._database = database
        self._outbound = outbound
        self._clock = clock

    async def backfill(
        self, caller: Caller, destination_id: int, options: backfill.Options, agreed: int | None = None
    ) -> Counter[Event]:
        """`agreed` is the most deliveries that the caller accepts. A type that does not send history needs it."""
        options = await with_inventory(self._database, self._outbound, caller, destination_id, options)
        run = partial(run_backfill, self._database, self._clock, caller, destination_id)
        own = (await self._database.read(lambda tx: find_destination(tx, caller, destination_id))).type
        if options.dry_run or (agreed is None and own.sends_history):
            queued = await run(options)
            if options.unchecked and not queued:
                raise NotChecked(f"Nothing was queued, but rows may be missing. {options.unchecked}")
            return queued
        count = (await run(replace(options, dry_run=True))).total()
        if count > (agreed or 0):
            raise CountNotAgreed(
                f"Nothing was queued. This backfill would send {counted(count, 'message')}. "
                f'To agree to that, repeat it with "count": {count}.'
            )
        return await run(options, agreed or 0)

    async def test(self, caller: Caller, destination_id: int, submission_id: str | None = None) -> tuple[Attempt, bool]:
        """Make one attempt outside the queue. Also returns whether the receiver accepted it."""

        def build(tx: Transaction) -> AnyMessage:
            destination = find_destination(tx, caller, destination_id)
            if submission_id is None:
                revision = made_up_revision(form_versions(tx, destination)[0], destination.form_id, self._clock.now())
            else:
                revision = find_revision(tx, caller, submission_id, None)
            if revision.form_id != destination.form_id:
                raise BadContent("submission: it is of another form than this destination.")
            return self._outbound.message(
                tx, new_delivery_ids(1)[0], destination, revision, event_to_repeat(revision.number), test=True
            )

        message = await self._database.read(build, slow=True)
        started_at = self._clock.now()
        async with self._outbound.sessions() as sessions:
            [result] = await sessions.send([message])
        attempt = Attempt(started_at, self._clock.now(), result.status, result.error, result.response)
        return attempt, result.verdict == "delivered"
