"""Connections that are slow to open, kept for a short time after their last use."""

import asyncio
from collections.abc import Hashable
from typing import Protocol

_IDLE_SECONDS = 30
_MOST_KEPT = 100


class Closable(Protocol):
    def close(self) -> None: ...


class KeptConnections:
    def __init__(self) -> None:
        self._idle: dict[Hashable, tuple[Closable, asyncio.TimerHandle]] = {}  # the longest idle first

    def take(self, key: Hashable) -> Closable | None:
        """The connection that was put under `key`, which now belongs to the caller. Its peer may have closed it."""
        if key not in self._idle:
            return None
        connection, timer = self._idle.pop(key)
        timer.cancel()
        return connection

    def put(self, key: Hashable, connection: Closable) -> None:
        """`key` must hold all that the connection was opened with."""
        self._drop(key)
        if len(self._idle) >= _MOST_KEPT:
            self._drop(next(iter(self._idle)))
        self._idle[key] = connection, asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._drop, key)

    def close(self) -> None:
        for key in list(self._idle):
            self._drop(key)

    def _drop(self, key: Hashable) -> None:
        if connection := self.take(key):
            connection.close()
