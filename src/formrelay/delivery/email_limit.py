"""The limit on each account's emails. It is counted in the database, so it holds across restarts and nodes."""

from contextlib import suppress
from functools import partial

from formrelay.base.clock import HOUR, Clock
from formrelay.base.errors import Unavailable
from formrelay.destinations.interface import LimitReached
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import sent_emails


class StoredEmailLimit:
    def __init__(self, database: Database, clock: Clock, per_hour: int) -> None:
        self._database = database
        self._clock = clock
        self._per_hour = per_hour

    async def take(self, owner_id: int) -> int | LimitReached:
        def take(tx: Transaction) -> int | LimitReached:
            now = self._clock.now()
            sent_emails.keep_between(tx, owner_id, now - HOUR, now)
            oldest = sent_emails.nth_newest(tx, owner_id, self._per_hour) if self._per_hour > 0 else now
            if oldest is None:
                return sent_emails.add(tx, owner_id, now)
            return LimitReached(self._per_hour, wait=oldest + HOUR - now)

        return await self._database.write(owner_id, take)

    async def give_back(self, owner_id: int, place: int) -> None:
        with suppress(Unavailable):  # then it stays counted for an hour
            await self._database.write(owner_id, partial(sent_emails.remove, email_id=place))
