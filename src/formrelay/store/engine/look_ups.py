"""Reads by key. Those of one kind that are asked for at about the same time share one query.

Nothing is cached: a query always starts after its keys were asked for, so it sees every earlier commit of any process.
"""

import asyncio
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from formrelay.store.engine.backend import Backend, unreadable
from formrelay.store.engine.transaction import FormCache, Transaction

FindAll = Callable[[Transaction, list[Any]], Mapping[Any, Any]]
_Waiting = list[tuple[Hashable, asyncio.Future[Any]]]

_MOST_KEYS = 200


class LookUps:
    def __init__(self, backend: Backend, form_cache: FormCache) -> None:
        self._backend = backend
        self._form_cache = form_cache
        self._waiting: dict[FindAll, _Waiting] = {}  # a kind is here for as long as a query of it is due or under way
        self._thread = ThreadPoolExecutor(1, "formrelay-look-up")
        self._connection: Any = None

    def ask(self, find_all: FindAll, key: Hashable) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        found = loop.create_future()
        if find_all not in self._waiting:
            self._waiting[find_all] = []
            loop.call_soon(self._start, find_all)
        self._waiting[find_all].append((key, found))
        return found

    def close(self) -> None:
        self._thread.shutdown()
        self._disconnect()

    def _start(self, find_all: FindAll) -> None:
        waiting = self._waiting[find_all]
        asked, waiting[:] = waiting[:_MOST_KEYS], waiting[_MOST_KEYS:]
        keys = list(dict.fromkeys([key for key, _ in asked]))
        if self._backend.embedded:
            self._finish(find_all, asked, self._find(find_all, keys))
        else:
            finding = asyncio.get_running_loop().run_in_executor(self._thread, self._find, find_all, keys)
            finding.add_done_callback(lambda _: self._finish(find_all, asked, finding.result()))

    def _finish(self, find_all: FindAll, asked: _Waiting, results: Mapping[Any, Any]) -> None:
        for key, found in asked:
            if found.cancelled():
                continue
            if isinstance(result := results.get(key), Exception):
                found.set_exception(result)
            else:
                found.set_result(result)
        if self._waiting[find_all]:
            asyncio.get_running_loop().call_soon(self._start, find_all)
        else:
            del self._waiting[find_all]

    def _find(self, find_all: FindAll, keys: list[Any]) -> Mapping[Any, Any]:
        """What was found for each key, or the error for it."""
        was_connected = self._connection is not None
        try:
            self._connection = self._connection or self._backend.connect("looking up")
            return find_all(Transaction(self._connection, self._backend.dialect, self._form_cache), keys)
        except Exception as error:
            if reason := self._backend.outage(error):
                self._disconnect()  # it may only have gone stale while it lay idle
                return self._find(find_all, keys) if was_connected else {key: unreadable(reason) for key in keys}
            if len(keys) == 1:
                return {keys[0]: error}
            return {key: self._find(find_all, [key]).get(key) for key in keys}

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
