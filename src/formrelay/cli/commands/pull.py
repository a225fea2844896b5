"""`formrelay pull`: has the server keep a form of another tool in step, and waits for one round. One command a tool."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import msgspec
import typer

from formrelay.base.errors import Conflict, FormrelayError, Unauthenticated, Unavailable
from formrelay.base.intervals import read_interval, write_interval
from formrelay.base.plurals import counted
from formrelay.cli.client import Client, RetryingClient, given, segment
from formrelay.cli.importing.batches import Refusal, Summary
from formrelay.cli.output import AsJson, note, print_json, progress, say
from formrelay.sources.interface import Tool
from formrelay.sources.registry import TOOLS, address_in

app = typer.Typer(help="Keep a form of another tool in step: its versions, records and files.", rich_markup_mode=None)

_POLL_SECONDS = 0.2
_MOST_NAMED = 100


class PullSummary(Summary):
    form: str = ""
    source: int = 0
    gone: int = 0
    gone_ids: list[str] = msgspec.field(default_factory=list)
    deleted: int = 0
    complete: bool = True  # whether the tool's listing can be trusted to hold every record


def _add_command(tool: Tool) -> None:
    variables = " and ".join(each.variable for each in tool.credentials)

    @app.command(tool.name, help=f"Add or update a source in {tool.title}, and wait for one round. Reads {variables}.")
    def pull(
        url: Annotated[str, typer.Argument(metavar="URL", help="The form's address, in a browser or in the API.")],
        every: Annotated[
            str | None,
            typer.Option(metavar="INTERVAL", help="Have the server keep pulling, with a pause such as 1m or 2h."),
        ] = None,
        form: Annotated[
            str | None, typer.Option("--form", metavar="FORM", help="An existing form to fill, by its key or number.")
        ] = None,
        delete: Annotated[
            bool | None,
            typer.Option(help="Delete what was deleted in the tool. Without --every, this holds for one round."),
        ] = None,
        files: Annotated[bool | None, typer.Option(help="Fetch and store attachments. A new source does.")] = None,
        language: Annotated[str | None, typer.Option(help="The language of the form's texts.")] = None,
        as_json: AsJson = False,
    ) -> None:
        seconds = None if every is None else read_interval(every, "--every")
        delete_once = bool(delete) and seconds is None
        changes = {"every": seconds, "delete": None if delete_once else delete, "files": files, "language": language}
        address, changes = address_in(tool, url), given(changes | {"auth": _auth(tool)})
        with _naming_variables(tool, variables), RetryingClient() as client:
            form_id = None if form is None else client.get(f"/forms/{segment(form)}")["id"]
            sources = [each for each in client.items("/sources") if each["url"] == address.url]
            if sources := [each for each in sources if form_id in (None, each["form"])]:
                if len(sources) > 1:
                    raise Conflict("Several forms are filled from this address. Name one with --form.")
                request = {"changes": changes, "delete": delete_once}
                source = client.call("POST", f"/sources/{sources[0]['id']}/pull", json=request)
            else:
                new = {"type": tool.name, "url": address.url, "form": form, "every": None}
                with progress("Publishing the form"):
                    source = client.call("POST", "/sources", json=new | changes)
            _report(tool, _after_round(client, source), as_json)


@contextmanager
def _naming_variables(tool: Tool, variables: str) -> Iterator[None]:
    """Says where refused credentials came from. The server's message does not, since the console shows it too."""
    try:
        yield
    except FormrelayError as error:
        if tool.check_credentials in str(error):
            note(f"The credentials were read from {variables}.")
        raise


def _auth(tool: Tool) -> dict[str, str]:
    for each in tool.credentials:
        if not os.environ.get(each.variable, "").strip():
            raise Unauthenticated(f"{each.variable} is not set ({each.label} for {tool.title}). {each.hint}".strip())
    return {each.name: os.environ[each.variable] for each in tool.credentials}


def _after_round(client: Client, source: dict[str, Any]) -> dict[str, Any]:
    """Wait for the full round that the source has just been asked for."""
    asked, done = int(source["asked_round"]), 0
    with progress("Pulling") as advance:
        while int((source["last_full_round"] or {"number": 0})["number"]) < asked:
            if source["state"] == "paused":
                raise Conflict(f"Source {source['id']} was paused before the round had ended.")
            if counts := source["current_round"]:
                so_far = sum(int(counts[name]) for name in ("new", "changed", "known", "refused"))
                advance(so_far - done, counts["total"] and int(counts["total"]))
                done = so_far
            time.sleep(_POLL_SECONDS)
            source = client.get(f"/sources/{source['id']}")
    return source


def _report(tool: Tool, source: dict[str, Any], as_json: bool) -> None:
    last = source["last_full_round"]
    counts = {name: int(last[name]) for name in ("new", "changed", "known", "refused", "deleted")}
    summary = PullSummary(form=source["form_key"], source=int(source["id"]), complete=last["complete"])
    summary = msgspec.structs.replace(summary, **counts)
    if last["error"]:
        if summary.new or summary.changed:
            note(f"Stopped before the end, after {summary}.")
        raise Unavailable(last["error"] + (" The server keeps trying." if source["every"] else ""))
    for problem in source["problems"]:
        note(f"{'Refused' if problem['refused'] else 'Note on'} {problem['place']}: {problem['detail']}")
        if problem["refused"]:
            summary.refusals.append(Refusal(problem["place"], problem["detail"]))
    summary.refused = max(summary.refused, len(summary.refusals))
    if not summary.complete:
        note(f"{tool.title}'s listing was incomplete, so no record counts as gone. Pull again.")
    elif not last["sees_all"]:
        note(f"This {tool.title} account sees only some of the form's records, so none counts as gone.")
    else:
        summary.gone = summary.deleted + int(source["gone"])
        summary.gone_ids = [*last["deleted_ids"], *source["gone_ids"]][:_MOST_NAMED]
    if as_json:
        print_json(msgspec.to_builtins(summary))
    else:
        _say(tool, summary)
        if source["every"]:
            note(
                f"The server pulls every {write_interval(int(source['every']))}: formrelay source show {summary.source}"
            )
    raise typer.Exit(1 if summary.refused or not summary.complete else 0)


def _say(tool: Tool, summary: PullSummary) -> None:
    say(f"{summary.form}: {summary}.")
    if summary.gone:
        ids = ", ".join(summary.gone_ids) + (", …" if summary.gone > len(summary.gone_ids) else "")
        done = f"Deleted {summary.deleted:,} here." if summary.deleted else "Add --delete to delete them here too."
        say(f"{counted(summary.gone, 'record')} gone from {tool.title} ({tool.key_name} {ids}). {done}")


for _tool in TOOLS.values():
    _add_command(_tool)
