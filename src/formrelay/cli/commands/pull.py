"""`formrelay pull`: fetches submissions from a service that does not send them all by itself."""

import re
import time
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from formrelay.base.errors import BadContent, FormrelayError, Unavailable, quoted
from formrelay.base.plurals import counted
from formrelay.cli.client import RetryingClient
from formrelay.cli.output import AsJson, note, print_json, say

if TYPE_CHECKING:
    from formrelay.cli.importing.kobo import PullSummary

app = typer.Typer(help="Fetch submissions from another service.", rich_markup_mode=None)

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


@app.command()
def kobo(
    asset_url: Annotated[
        str, typer.Argument(metavar="ASSET_URL", help="The project's address, in Kobo's API or in a browser.")
    ],
    every: Annotated[
        str | None, typer.Option(metavar="INTERVAL", help="Keep pulling, with a pause such as 30s, 15m or 2h.")
    ] = None,
    delete: Annotated[
        bool, typer.Option("--delete", help="Delete the submissions whose records were deleted in Kobo.")
    ] = False,
    language: Annotated[str | None, typer.Option(help="The language of the form's texts.")] = None,
    as_json: AsJson = False,
) -> None:
    """Publish a KoboToolbox project's form, and submit its new and changed records. Reads the key in KOBO_TOKEN."""
    from formrelay.cli.importing.kobo import Pull
    from formrelay.cli.importing.kobo_api import KoboApi

    pause = None if every is None else _seconds(every)
    with KoboApi(asset_url) as api, RetryingClient() as client:
        has_worked = False
        while True:
            pull = Pull(api, client, language, delete)
            try:
                pull.run()
            except FormrelayError as error:
                if pull.summary.new or pull.summary.changed:
                    note(f"Stopped before the end, after {pull.summary}.")
                # A wrong URL or token ends the first round. Later, whatever goes wrong may be fixed by the next.
                if pause is None or not (has_worked or isinstance(error, Unavailable)):
                    raise
                note(f"Error: {error}")
            else:
                has_worked = True
                _print(pull.summary, as_json, one_line=pause is not None)
            if pause is None:
                raise typer.Exit(1 if pull.summary.refused or not pull.summary.complete else 0)
            time.sleep(pause)


def _seconds(interval: str) -> float:
    found = re.fullmatch(r"([0-9]{1,5}(?:\.[0-9]+)?) ?([smhd])", interval.strip().lower())
    if not found or not float(found[1]):
        raise BadContent(f"--every: {quoted(interval)} is not an interval. Write it like 30s, 15m, 2h or 1d.")
    return float(found[1]) * _SECONDS[found[2]]


def _print(summary: "PullSummary", as_json: bool, *, one_line: bool) -> None:
    if as_json:
        print_json(msgspec.to_builtins(summary), indent=0 if one_line else 2)
        return
    say(f"{summary.form}: {summary}.")
    if summary.gone:
        ids = ", ".join(summary.gone_ids) + (", …" if summary.gone > len(summary.gone_ids) else "")
        done = f"Deleted {summary.deleted:,} here." if summary.deleted else "Add --delete to delete them here too."
        say(f"{counted(summary.gone, 'record')} gone from Kobo (_id {ids}). {done}")
