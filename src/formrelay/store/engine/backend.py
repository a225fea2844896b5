"""The interface behind which SQLite and PostgreSQL differ."""

from collections.abc import Callable, Collection, Generator
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

from sqlalchemy import Connection, Dialect

from formrelay.base.errors import Unavailable
from formrelay.store.engine.transaction import Transaction

NO_OWNER = 0
"""In place of an owner's id, for a change that belongs to no owner. It runs beside no other change."""

LEASE_SECONDS = 8
"""A node that has been silent for this long counts as gone."""


Purpose = Literal["reading", "looking up", "writing"]


class Busy(Exception):
    """Another process is writing. Nothing was begun, and a later try may succeed."""


def unreadable(reason: str) -> Unavailable:
    return Unavailable(f"Nothing can be read now: {reason}. Try again later.")


class Leases(Protocol):
    """The right to run a queue, which one process has at a time."""

    current: str  # this process's lease; another after each time that it was lost
    on_notify: Callable[[], None]  # called when another process has left queues for the taking

    async def join(self) -> None:
        """Register this process as one that delivers, or raise `SetupError`."""

    async def leave(self) -> None: ...

    def acquire(self, tx: Transaction, queue_ids: list[int], lease: str) -> Collection[int]:
        """Take queues, or confirm that they are taken under this lease. Returns those that now are."""

    def held(self, tx: Transaction, queue_ids: list[int], lease: str) -> Collection[int]:
        """Those of the queues that have been held without a break since they were acquired."""

    def release(self, tx: Transaction, queue_ids: list[int], *, notify: bool) -> None:
        """Give up the leases of queues. With `notify`, the other processes are told to look for due queues."""

    def may_send(self, lease: str) -> bool:
        """Whether the lease is certainly valid at this moment. The answer needs no query."""


class Backend(Protocol):
    dialect: Dialect
    leases: Leases
    embedded: bool  # its statements take microseconds and wait for nothing, so they may run on the event loop
    poll_interval: int  # how often to look for due queues that no commit of this process pointed at

    def connect(self, purpose: Purpose = "reading") -> Any: ...

    def holds_schema(self) -> bool:
        """Whether formrelay has ever set this database up. Asking creates nothing."""

    def migrating(self) -> AbstractContextManager[Connection]:
        """A transaction that excludes every other process that migrates."""

    def begin_read(self, connection: Any) -> None:
        """Begin a transaction that sees one moment."""

    def begin_write(self, connection: Any, owner_ids: Collection[int]) -> None:
        """Begin a transaction that excludes all others that write for these owners. May raise `Busy`."""

    def purge_log(self, connection: Any) -> bool:
        """Remove what was deleted from the database's own log. False if that must be tried again later."""

    def scrub(self, position: int) -> int | None:
        """Overwrite what deletions left in one slice of the database's file, starting from position 0.

        Returns the next position, or None after the last. Raises `Busy` if this slice must be tried again later.
        """

    def reusable_bytes(self, tx: Transaction) -> int:
        """The space on this machine's disk that the database holds, and that new rows will use before it grows."""

    def close(self) -> None:
        """Release what the backend holds, after all its connections are closed."""

    def outage(self, error: Exception) -> str | None:
        """If `error` means that the database cannot be used now, the reason in plain words."""

    def backing_up(self) -> AbstractContextManager[Any]:
        """A connection for a backup. One runs at a time, and every process can see that it does."""

    def is_backing_up(self, tx: Transaction) -> bool: ...

    def stream(self, connection: Any, sql: str) -> Generator[tuple[Any, ...], None, None]:
        """The rows of a query, without holding them all."""

    def counter(self, connection: Any, table: str, column: str) -> int:
        """The last number that a table has issued."""

    def set_counter(self, connection: Any, table: str, column: str, last: int) -> None: ...
