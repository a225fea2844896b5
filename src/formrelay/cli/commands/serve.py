"""`formrelay serve`."""

import gc
import logging
import shlex

from formrelay.base import logs
from formrelay.base.settings import Settings, StorageSettings
from formrelay.cli.flags import with_settings
from formrelay.cli.output import AsJson, print_json
from formrelay.cli.running import run, stop_signal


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
        _calm_collector()
        if as_json:
            print_json({"url": service.url, "public_url": service.relay.public_url}, indent=0)
        if not await service.relay.owners.everyone():
            log.info("There is no owner yet. To make one, run: %s", _owner_command(settings.storage))
        await stop.wait()
        log.info("Stopping. Attempts that are under way may finish first.")
    log.info("Stopped.")


def _calm_collector() -> None:
    """Python's search for cycles stops every queue while it lasts. So it skips the modules, and is seldom a full one.

    The young generations stay small: larger ones raise the rate by a fifth, but make pauses of 100 ms.
    """
    gc.freeze()
    gc.set_threshold(1000, 10, 100)


def _owner_command(storage: StorageSettings) -> str:
    words = ["formrelay", "owner", "add", "you@example.org"]
    if storage.data_dir != StorageSettings.data_dir:
        words += ["--data-dir", str(storage.data_dir)]
    # The database's URL may hold a password.
    return shlex.join(words + (["--database", "URL"] if storage.database else []))
