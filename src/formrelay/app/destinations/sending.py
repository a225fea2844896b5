"""Sending to a destination on its owner's word: a backfill, and a test."""

from formrelay.app.access import Caller, find_destination
from formrelay.app.destinations.configuration import newest_form
from formrelay.app.submissions.reading import find_revision
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent
from formrelay.delivery import enqueue
from formrelay.delivery.courier import Courier, Parcel
from formrelay.destinations.events import event_to_repeat
from formrelay.payloads.made_up import made_up_revision
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import revisions, submissions
from formrelay.store.queries.attempts import Attempt
from formrelay.store.queries.identifiers import new_delivery_id

_BEFORE_ALL = -(2**62)


class Sending:
    def __init__(self, database: Database, courier: Courier, clock: Clock) -> None:
        self._database = database
        self._courier = courier
        self._clock = clock

    async def backfill(
        self,
        caller: Caller,
        destination_id: int,
        *,
        since: int | None = None,
        dry_run: bool = False,
        again: bool = False,
    ) -> int:
        """Returns how many deliveries it queued, or would. Cut short, it can simply be run again."""
        after = queued = 0

        def step(tx: Transaction) -> bool:
            nonlocal after, queued
            destination = find_destination(tx, caller, destination_id)
            submission = submissions.next_after(tx, destination.form_id, after, _BEFORE_ALL if since is None else since)
            if submission is None:
                return False
            after = submission.respondent_id
            if submission.enqueue_at is None:  # else it reaches every destination when its last piece has come
                newest = revisions.get(tx, submission.respondent_id, submission.revision)
                queued += enqueue.update_copy(tx, destination, newest, self._clock.now(), again=again, dry_run=dry_run)
            return True

        await self._database.write_in_slices(caller.owner_id, step)
        return queued

    async def test(self, caller: Caller, destination_id: int, submission_id: str | None = None) -> Attempt:
        def pack(tx: Transaction) -> Parcel:
            destination = find_destination(tx, caller, destination_id)
            if submission_id is None:
                revision = made_up_revision(newest_form(tx, destination), destination.form_id, self._clock.now())
            else:
                revision = find_revision(tx, caller, submission_id, None)
            if revision.form_id != destination.form_id:
                raise BadContent("submission: it is of another form than this destination.")
            return Parcel(new_delivery_id(), destination, revision, event_to_repeat(revision.number), test=True)

        parcel = await self._database.read(pack, slow=True)
        started_at = self._clock.now()
        outcome = await self._courier.send(parcel, large=True)
        return Attempt(started_at, self._clock.now(), outcome.status, outcome.error, outcome.response)
