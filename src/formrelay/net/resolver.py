"""Looks names up as the system does, but never behind another name."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from formrelay.net.addresses import LOOPBACK, is_localhost, plain_host

# Gives a name's addresses, or raises OSError.
Resolve = Callable[[str], Awaitable[Sequence[str]]]

_REMEMBERED_SECONDS = 10


class SystemResolver:
    """One thread for each name that is being looked up.

    `getaddrinfo` cannot be cancelled, so a few dead name servers would fill any pool, the event loop's included.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._lookups: dict[str, asyncio.Future[list[str] | Exception]] = {}  # under way, or lately answered

    async def resolve(self, name: str) -> Sequence[str]:
        if is_localhost(plain_host(name)):
            return [str(address) for address in LOOPBACK]
        if name not in self._lookups:
            threading.Thread(target=self._look_up, args=(name,), name="resolver", daemon=True).start()
            self._lookups[name] = self._loop.create_future()
        answer = await asyncio.shield(self._lookups[name])
        if isinstance(answer, Exception):
            raise OSError from answer
        return answer

    def _look_up(self, name: str) -> None:
        answer: list[str] | Exception
        try:
            answer = [str(found[4][0]) for found in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]
        except Exception as error:
            answer = error
        with suppress(RuntimeError):  # the loop has closed meanwhile
            self._loop.call_soon_threadsafe(self._answer, name, answer)

    def _answer(self, name: str, answer: list[str] | Exception) -> None:
        self._lookups[name].set_result(answer)
        if isinstance(answer, Exception):
            del self._lookups[name]
        else:
            self._loop.call_later(_REMEMBERED_SECONDS, self._lookups.pop, name)
