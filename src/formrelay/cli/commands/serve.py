"""`formrelay serve`: runs the server until it is stopped."""

import gc
import logging
import shlex
import sys

from formrelay.base import logs
from formrelay.base.settings import Settings, StorageSettings
from formrelay.cli.event_loop import run, stop_signal
from formrelay.cli.flags import with_settings
from formrelay.cli.output import AsJson, print_json

# The event loop gives up the interpreter at each SQL statement and socket call, and waits this long for each busy
# thread to get it back. Python's 5 ms add up to seconds for one submission, while a thread does another owner's work.
_SWITCH_SECONDS = 0.0002


@with_settings
def serve(settings: Settings, as_json: AsJson = False) -> None:
    """Run the API, the console and delivery.

    SIGTERM or Ctrl-C stops it cleanly. With --json it prints its address as JSON, and logs as JSON.
    """
    logs.configure("json" if as_json else settings.log_format)
    run(_serve(settings, as_json))


async def _serve(settings: Settings, as_json: bool) -> None:
    log, stop = logging.getLogger(__name__), stop_signal()
    from formrelay.service import run_service

    async with run_service(settings) as service:
        _tune_garbage_collector()
        sys.setswitchinterval(_SWITCH_SECONDS)
        if as_json:
            print_json({"url": service.url, "public_url": service.relay.public_url}, indent=0)
        if not await service.relay.owners.everyone():
            log.info("There is no owner yet. To make one, run: %s", _owner_command(settings.storage))
        await stop.wait()
        log.info("Stopping. Attempts that are under way may finish first.")
    log.info("Stopped.")


def _tune_garbage_collector() -> None:
    """Shortens the pauses of Python's garbage collector, which stop every queue.

    The collector skips the loaded modules, and seldom makes a full collection. The young generations stay small: larger
    ones raise the delivery rate by a fifth, but make pauses of 100 ms.
    """
    gc.freeze()
    gc.set_threshold(1000, 10, 100)


def _owner_command(storage: StorageSettings) -> str:
    words = ["formrelay", "owner", "add", "you@example.org"]
    if storage.data_dir != StorageSettings.data_dir:
        words += ["--data-dir", str(storage.data_dir)]
    # The database's URL may hold a password.
    return shlex.join(words + (["--database", "URL"] if storage.database else []))
