"""What the commands that run an event loop share: stopping on a signal, and opening an installation's own data."""

import os
import signal
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from formrelay.base.errors import SetupError
from formrelay.base.settings import StorageSettings

if TYPE_CHECKING:
    import asyncio

    from formrelay.store.opening import KeylessStore

_T = TypeVar("_T")


def run(work: Coroutine[Any, Any, _T]) -> _T:
    import uvloop

    # Answers are often personal, so whatever is written is for this user alone.
    os.umask(0o077)
    return uvloop.run(work)


def stop_signal() -> "asyncio.Event":
    """Returns an event that SIGTERM and SIGINT set from now on, instead of ending the process."""
    import asyncio

    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def on_store(storage: StorageSettings, work: Callable[["KeylessStore"], Awaitable[_T]], *, create: bool = False) -> _T:
    from formrelay.store.opening import open_keyless

    place = "that database" if storage.database else storage.data_dir.absolute()
    nothing_there = SetupError(
        f"There is no formrelay installation in {place}. Give the --data-dir or --database that the server uses."
    )

    async def opened() -> _T:
        # A mistyped folder must not pass for an installation where all is well.
        async with open_keyless(storage, or_else=None if create else nothing_there) as store:
            return await work(store)

    return run(opened())
