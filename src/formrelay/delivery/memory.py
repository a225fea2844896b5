"""The `Memory` that types of destination get, kept in the database."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from msgspec.structs import replace

from formrelay.base.errors import Unavailable
from formrelay.base.keys import Keys
from formrelay.destinations.memory import Note, Subject
from formrelay.destinations.settings import Settings
from formrelay.net.outcomes import AttemptFailed
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import destinations, notes
from formrelay.store.queries.destinations import Destination

_T = TypeVar("_T")
_RETRY_SECONDS = 0.5


class StoredMemory:
    def __init__(self, database: Database, keys: Keys) -> None:
        self._database = database
        self._keys = keys

    async def recall(self, destination_id: int, subject: Subject) -> Note | None:
        with _outage_fails_attempt():
            note = await self._database.read(lambda tx: notes.get(tx, destination_id, self._hashed(subject)))
        return note and Note(self._keys.decrypt(note.content), bool(note.in_doubt))

    async def remember(self, destination_id: int, subject: Subject, content: bytes) -> None:
        sealed = self._keys.encrypt(content)
        await self._write(destination_id, lambda tx, _: notes.put(tx, destination_id, self._hashed(subject), sealed))

    async def amend(
        self,
        destination_id: int,
        subject: Subject,
        change: Callable[[bytes | None], bytes | None],
        *,
        wait: bool = False,
    ) -> None:
        def amend(tx: Transaction, _: Destination) -> None:
            note = notes.get(tx, destination_id, hashed := self._hashed(subject))
            before = self._keys.decrypt(note.content) if note else None
            if (after := change(before)) is None:
                notes.erase(tx, destination_id, hashed)
            else:
                notes.put(tx, destination_id, hashed, self._keys.encrypt(after))

        while True:
            try:
                return await self._write(destination_id, amend)
            except AttemptFailed:
                if not wait:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)

    async def erase(self, destination_id: int, subject: Subject) -> None:
        if await self.recall(destination_id, subject):
            await self._write(destination_id, lambda tx, _: notes.erase(tx, destination_id, self._hashed(subject)))

    async def learn(self, destination_id: int, used: Settings, name: str, value: str) -> str:
        def learn(tx: Transaction, stored: Destination) -> str | None:
            if stored.settings.url != used.url:
                return None
            known: str | None = getattr(stored.settings, name)
            if known is None:
                destinations.change(tx, stored.id, replace(stored.settings, **{name: value}), stored.condition)
            return known

        return await self._write(destination_id, learn) or value

    def _hashed(self, subject: Subject) -> bytes:
        return self._keys.fingerprint(f"note {subject!a}".encode())

    async def _write(self, destination_id: int, change: Callable[[Transaction, Destination], _T]) -> _T | None:
        """Make a change, unless the destination has been removed, as it can be during an attempt."""

        def if_still_there(tx: Transaction) -> _T | None:
            stored = destinations.get(tx, destination_id)
            return change(tx, stored) if stored else None

        with _outage_fails_attempt():
            found = await self._database.read(lambda tx: destinations.get(tx, destination_id))
            return await self._database.write(found.owner_id, if_still_there) if found else None


@contextmanager
def _outage_fails_attempt() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise AttemptFailed("formrelay's own database is away or full, so the attempt could not continue.") from error
