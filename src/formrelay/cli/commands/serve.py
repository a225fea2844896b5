"""`formrelay serve`: runs the server until it is stopped."""

import asyncio
import gc
import logging
import shlex
import sys
from contextlib import suppress

from formrelay.base import logs
from formrelay.base.errors import Unavailable
from formrelay.base.settings import Settings, StorageSettings
from formrelay.cli.event_loop import run, stop_signal
from formrelay.cli.flags import with_settings
from formrelay.cli.output import AsJson, print_json

# The event loop gives up the interpreter at each SQL statement and socket call, and waits this long for each busy
# thread to get it back. Python's 5 ms add up to seconds for one submission, while a thread does another owner's work.
_SWITCH_SECONDS = 0.0002
_OBJECTS, _OBJECTS_WHILE_RESTING = 1000, 30_000  # how many new ones start a collection
_REST_SECONDS = 0.25


@with_settings
def serve(settings: Settings, as_json: AsJson = False) -> None:
    """Run the API, the console and delivery.

    SIGTERM or Ctrl-C stops it cleanly. With --json it prints its address as JSON, and logs as JSON.
    """
    logs.configure("json" if as_json else settings.log_format)
    run(_serve(settings, as_json))


async def _serve(settings: Settings, as_json: bool) -> None:
    log, stop = logging.getLogger(__name__), stop_signal()
    gc.disable()  # loading the modules leaves little garbage
    from formrelay.service import run_service

    gc.freeze()
    gc.enable()
    async with run_service(settings) as service:
        _tune_garbage_collector()
        sys.setswitchinterval(_SWITCH_SECONDS)
        if as_json:
            print_json({"url": service.url, "public_url": service.relay.public_url}, indent=0)
        with suppress(Unavailable):  # the server is running, and outlasts an outage of its database
            if not await service.relay.owners.everyone():
                log.info("There is no owner yet. To make one, run: %s", _owner_command(settings.storage))
        await stop.wait()
        log.info("Stopping. Attempts that are under way may finish first.")
    log.info("Stopped.")


def _tune_garbage_collector() -> None:
    """Makes Python's garbage collector, which stops every queue, run seldom and briefly.

    It skips the loaded modules, and seldom makes a full collection. It also rests after each run: under load it would
    mostly go through the requests that are under way, which leave no garbage.
    """
    loop = asyncio.get_running_loop()

    def rest(phase: str, _: object) -> None:
        if phase == "stop" and not loop.is_closed():
            gc.set_threshold(_OBJECTS_WHILE_RESTING)
            loop.call_soon_threadsafe(lambda: loop.call_later(_REST_SECONDS, lambda: gc.set_threshold(_OBJECTS)))

    gc.freeze()
    gc.set_threshold(_OBJECTS, 3, 100)
    gc.callbacks.append(rest)


def _owner_command(storage: StorageSettings) -> str:
    words = ["formrelay", "owner", "add", "you@example.org"]
    if storage.data_dir != StorageSettings.data_dir:
        words += ["--data-dir", str(storage.data_dir)]
    # The database's URL may hold a password.
    return shlex.join(words + (["--database", "URL"] if storage.database else []))
