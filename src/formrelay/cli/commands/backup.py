"""`formrelay backup` and `formrelay restore`: save an installation to one file, and load it again."""

from pathlib import Path
from typing import Annotated

from msgspec import Struct
from msgspec.structs import asdict

from formrelay.base.settings import StorageSettings
from formrelay.cli.event_loop import run
from formrelay.cli.flags import argument, switch, with_settings
from formrelay.cli.output import AsJson, progress, report


@with_settings
def backup(
    storage: StorageSettings, file: Annotated[Path, argument("FILE", "The file to write.")], as_json: AsJson = False
) -> None:
    """Save everything in one file, even while the server runs."""
    from formrelay.store.backup import back_up

    with progress("Backing up"):
        summary = run(back_up(storage, file))
    hint = "It holds every answer and the key to every secret, so keep it as safe as the server."
    report(summary, as_json, f"Saved {file} ({_counts(summary)}).", hint)


@with_settings
def restore(
    storage: StorageSettings,
    file: Annotated[Path, argument("FILE", "The backup.")],
    moving: Annotated[
        bool, switch("--moving", "The old server was stopped before the backup, and has not run since.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Fill an empty installation from a backup."""
    from formrelay.store import backup

    with progress("Restoring"):
        summary = run(backup.restore(storage, file, moving=moving))
    hint = "Start formrelay serve with the settings that you gave this command."
    if not moving:
        hint += "\nReceivers may have got changes that the backup lacks. Backfill each destination to bring it in step."
    report(summary, as_json, f"Restored {file} ({_counts(summary)}).", hint)


def _counts(summary: Struct) -> str:
    counts = ", ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in asdict(summary).items() if count)
    return counts or "empty"
