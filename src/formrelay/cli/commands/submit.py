"""`formrelay submit`: imports files and folders of submissions."""

from collections import Counter, defaultdict
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from formrelay.base.errors import FormrelayError
from formrelay.base.limits import Limits
from formrelay.cli.client import Client, RetryingClient, segment
from formrelay.cli.output import AsJson, note, print_json, progress, say

if TYPE_CHECKING:
    from formrelay.forms.model import Form, Question

Source = StrEnum("Source", ["kobo", "surveyjs"])
DateOrder = StrEnum("DateOrder", ["dmy", "mdy"])
DecimalMark = StrEnum("DecimalMark", ["point", "comma"])

_EVENTS = ("created", "modified", "deleted")
_LIMITS = Limits(answers_bytes=Limits.request_bytes)  # the server may allow more than the default, and will say


def submit(
    form: Annotated[str, typer.Argument(metavar="FORM", help="The form's key or SurveyID.")],
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files and folders, in the order to take.")],
    source: Annotated[
        Source | None, typer.Option("--from", help="The tool that wrote the JSON. By default, the content decides.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Store nothing, and say what each destination would get.")
    ] = False,
    encoding: Annotated[str | None, typer.Option(help="Of a CSV file that is not UTF-8, such as cp1252.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="How a table writes 03/04/2026.")] = None,
    decimal_mark: Annotated[DecimalMark | None, typer.Option(help="How a table writes one and a half.")] = None,
    as_json: AsJson = False,
) -> None:
    """Submit JSON, JSON Lines, XML instances, Kobo records, SurveyJS results, CSV or xlsx, or folders of these.

    Ends with status 1 if any record was refused. The others are still stored.
    """
    import msgspec

    from formrelay.cli.importing.batches import Batcher, Summary
    from formrelay.cli.importing.inputs import InputReader
    from formrelay.cli.importing.plan import Plan
    from formrelay.cli.importing.spool import Spool

    summary = Summary()
    events: defaultdict[int, Counter[str]] = defaultdict(Counter)
    with (
        RetryingClient() as client,
        closing(Spool()) as spool,
        closing(InputReader(_published(client, form), _LIMITS, source, encoding, date_order, decimal_mark)) as reader,
    ):
        destinations = list(client.items(f"/forms/{segment(form)}/destinations")) if dry_run else []
        plan = Plan(reader, spool, summary)
        with progress("Reading") as advance:
            plan.read(files, advance)
            plan.check_tables(Batcher(client, form, "check"))
        try:
            with progress("Trying" if dry_run else "Sending", len(spool)) as advance:
                entries = spool.with_relatives(spool) if dry_run else spool
                for entry, result in Batcher(client, form, "dry_run" if dry_run else None).send(entries):
                    summary.count(entry, result)
                    for delivery in result.get("deliveries", ()):
                        events[int(delivery["destination"])][delivery["event"]] += 1
                    advance(1)
        except (FormrelayError, OSError, KeyboardInterrupt):
            note(f"Stopped before the end, after {summary}.")
            raise
    would_get = [
        {"id": each["id"], "url": each["url"], **{event: events[int(each["id"])][event] for event in _EVENTS}}
        for each in destinations
    ]
    notes = [f"{path}: {sentence}" for path, found in reader.findings.items() for sentence in found.sentences()]
    if as_json:
        undeclared = list({name: None for found in reader.findings.values() for name in found.undeclared})
        document = msgspec.to_builtins(summary) | {"undeclared": undeclared, "notes": notes}
        print_json(document | ({"dry_run": True, "destinations": would_get} if dry_run else {}))
    else:
        if dry_run:
            _print_dry_run(str(summary), would_get)
        else:
            say(f"{summary}.")
        for sentence in notes:
            say(sentence)
    if summary.refused:
        raise typer.Exit(1)


def _published(client: Client, name: str) -> "Form":
    from msgspec.structs import replace

    from formrelay.forms.definition import read_form

    document = client.get(f"/forms/{segment(name)}")

    def with_paths(questions: "tuple[Question, ...]", shown: list[dict[str, Any]]) -> "tuple[Question, ...]":
        return tuple(
            replace(
                question,
                path=members.get("path"),
                former_names=tuple(members.get("former_names", ())),
                questions=with_paths(question.questions, members.get("questions", [])),
            )
            for question, members in zip(questions, shown, strict=True)
        )

    form = read_form(document)
    return replace(form, source=document["source"], questions=with_paths(form.questions, document["questions"]))


def _print_dry_run(summary: str, would_get: list[dict[str, Any]]) -> None:
    say(f"Dry run, nothing stored: {summary}.")
    for each in would_get:
        counts = ", ".join(f"{each[event]:,} {event}" for event in _EVENTS if each[event])
        say(f"Destination {each['id']} ({each['url']}) would get {counts or 'nothing'}.")
    if not would_get:
        say("The form has no destinations.")
