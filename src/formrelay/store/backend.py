"""What differs between SQLite and PostgreSQL."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Any, Protocol

from sqlalchemy import Connection, Dialect

from formrelay.store.transaction import Transaction


class Busy(Exception):
    """Another process is writing. Nothing was begun, and a later try may succeed."""


class Backend(Protocol):
    dialect: Dialect
    embedded: bool  # its statements take microseconds and wait for nothing, so they may run on the event loop
    sweep_interval: int  # how often to look for due queues that no commit of this process pointed at

    def connect(self) -> Any: ...

    def migrating(self) -> AbstractContextManager[Connection]:
        """A transaction that excludes every other process that migrates."""

    def begin_read(self, connection: Any) -> None:
        """Begin a transaction that sees one moment."""

    def begin_write(self, connection: Any, owner_ids: Collection[int]) -> None:
        """Begin a transaction that excludes all others that write for these owners. May raise `Busy`."""

    def scrub(self, connection: Any) -> bool:
        """Remove what was deleted from the database's own log. False if that must be tried again later."""

    def outage(self, error: Exception) -> str | None:
        """If `error` means that the database cannot be used now, the reason in plain words."""

    def start_serving(self) -> None:
        """Register this process as one that delivers, or raise `SetupError`."""

    def claim(self, tx: Transaction, queue_id: int) -> bool:
        """Take the right to run a queue, or confirm that this process still has it."""

    def holds(self, tx: Transaction, queue_id: int) -> bool:
        """Whether this process has had that right without a break since it claimed it."""

    def release(self, tx: Transaction, queue_id: int) -> None: ...

    def close(self) -> None: ...
