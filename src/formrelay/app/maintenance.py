"""Periodic jobs other than delivery: overdue submissions, failure alerts, erasing, expiry and orphaned files."""

import asyncio
import time
from functools import partial

from formrelay.alerts import rules
from formrelay.app.accounts.sessions import SESSION_LIFETIME
from formrelay.app.actions import OUTCOME_LIFETIME
from formrelay.app.destinations.backfilling import check_copies, finish_releases
from formrelay.app.forms.data_models import Models
from formrelay.app.forms.offers import check_stored_xforms
from formrelay.app.forms.removal import finish_removal
from formrelay.app.forms.silence import Silence
from formrelay.base.background import Background
from formrelay.base.clock import DAY, HOUR, MINUTE, SECOND
from formrelay.delivery import enqueue
from formrelay.store.engine.database import NO_OWNER
from formrelay.store.engine.transaction import Transaction
from formrelay.store.files.changes import remove_files
from formrelay.store.files.scratch import clear_scratch
from formrelay.store.opening import Store
from formrelay.store.queries import (
    actions,
    deliveries,
    destinations,
    files,
    forms,
    models,
    queues,
    sign_ins,
    submissions,
)

_ORPHAN_AGE_SECONDS = 3600
_CHECK_SECONDS = 5  # for one destination at a time, so that each has its turn
_ORPHANS_AT_A_TIME = 100
_SCRUB_INTERVAL = 6 * HOUR


class Maintenance:
    def __init__(self, store: Store, data_models: Models, background: Background, retention_days: int) -> None:
        self._store = store
        self._database = store.database
        self._models = data_models
        self._background = background
        self._clock = background.clock
        self._retention = retention_days * DAY
        self._started_at: float | None = time.time()  # until the orphans from before the start are removed

    def start(self) -> None:
        self._background.every(10 * SECOND, self.enqueue_overdue_submissions)
        self._background.every(10 * SECOND, self.check_changed_destinations)
        self._background.every(MINUTE, self.alert_of_failures)
        self._background.every(10 * SECOND, Silence(self._database, self._clock).alert_of_silence)
        self._background.every(_SCRUB_INTERVAL, self.scrub)
        self._erasing = self._background.every(10 * SECOND, self.finish_erasing)
        self._background.every(MINUTE, self.erase_old_outcomes)
        self._background.every(HOUR, self.remove_expired)
        self._background.every(HOUR, self.remove_orphans)
        self._background.every(DAY, self.check_stored_xforms)

    async def enqueue_overdue_submissions(self) -> None:
        now = self._clock.now()

        def enqueue_if_due(respondent_id: int, tx: Transaction) -> None:
            submission = submissions.get(tx, respondent_id)
            if submission and submission.enqueue_at is not None and submission.enqueue_at <= now:
                enqueue.for_awaited_submission(tx, submission, now)

        for owner_id, respondent_id in await self._database.read(partial(submissions.overdue, now=now)):
            await self._database.write(owner_id, partial(enqueue_if_due, respondent_id))

    async def check_changed_destinations(self) -> None:
        await finish_releases(self._database, self._clock)
        for destination in await self._database.read(destinations.unchecked):
            await check_copies(self._database, self._clock, destination, time.monotonic() + _CHECK_SECONDS)

    async def check_stored_xforms(self) -> None:
        await check_stored_xforms(self._database)

    async def alert_of_failures(self) -> None:
        now = self._clock.now()

        def alert(queue_id: int, tx: Transaction) -> None:
            if queue := queues.get(tx, queue_id):
                rules.note_failure(tx, queue, now, failures=0)

        before = now - rules.FAILURE_ALERT_INTERVAL
        for queue in await self._database.read(partial(queues.with_unalerted_failures, alerted_before=before)):
            await self._database.write(queue.owner_id, partial(alert, queue.id))

    async def scrub(self) -> None:
        self._database.begin_scrubbing()
        self._erasing.run_now()

    async def finish_erasing(self) -> None:
        await remove_files(self._store, list(self._store.unremoved))
        await self._database.finish_erasing()

    async def erase_old_outcomes(self) -> None:
        before = self._clock.now() - OUTCOME_LIFETIME
        if await self._database.read(partial(actions.has_old_outcomes, before=before)):
            await self._database.write(NO_OWNER, partial(actions.erase_old_outcomes, before=before))

    async def remove_expired(self) -> None:
        now = self._clock.now()
        await self._database.write(NO_OWNER, partial(sign_ins.remove_expired, now=now))
        await self._database.write(NO_OWNER, partial(actions.remove_old, before=now - SESSION_LIFETIME))
        await self._database.write_in_slices(
            NO_OWNER, partial(deliveries.remove_some_expired, before=now - self._retention)
        )
        for owner_id, load_id in await self._database.read(partial(models.left_over_loads, before=now - DAY)):
            await self._models.drop_load(owner_id, load_id)
        for owner_id, form_id in await self._database.read(forms.removed):
            await finish_removal(self._store, owner_id, form_id)
        await self._database.write(NO_OWNER, partial(files.forget_given_up, before=now - DAY))

    async def remove_orphans(self) -> None:
        """Remove the files that no row names. A crash can leave one that was just written or erased."""
        long_ago = time.time() - _ORPHAN_AGE_SECONDS  # files are stamped by the real clock
        await asyncio.to_thread(clear_scratch, self._store.scratch, before=long_ago)
        async for file_ids in self._store.files.older_than(self._started_at or long_ago):
            orphans = await self._database.read(partial(files.orphans_among, file_ids=file_ids), slow=True)
            for first in range(0, len(orphans), _ORPHANS_AT_A_TIME):
                some = orphans[first : first + _ORPHANS_AT_A_TIME]
                give_up = partial(files.give_up_orphans, file_ids=some, now=self._clock.now())
                await remove_files(self._store, await self._database.write(NO_OWNER, give_up))
        self._started_at = None
