"""`formrelay destination`: adding, changing, testing and backfilling destinations."""

import shlex
import sys
from typing import Annotated, Any

import typer

from formrelay.base.errors import BadContent, Conflict, Unavailable
from formrelay.base.plurals import counted
from formrelay.cli.client import call, given, items, segment
from formrelay.cli.commands.delivery import print_attempt
from formrelay.cli.commands.form import FormName
from formrelay.cli.destination_flags import on_top_of, with_destination_flags
from formrelay.cli.flags import argument, flag, listed, switch
from formrelay.cli.output import AsJson, note, print_item, print_json, print_list, report
from formrelay.destinations import registry
from formrelay.destinations.interface import AnyType
from formrelay.destinations.objects import OBJECTS, flattened

app = typer.Typer(help="Say where a form's submissions go.")

_IN_OBJECTS = {name for members in OBJECTS.values() for name in members.values()}
_Id = Annotated[int, argument("ID", "The destination's number.")]


@app.command()
@with_destination_flags
def add(
    fields: dict[str, Any],
    form: FormName,
    url: Annotated[str, argument("URL", f"A URL whose scheme is {registry.either(sorted(registry.PORTS))}.")],
    as_json: AsJson = False,
) -> None:
    """Add a destination. It gets what is submitted from now on."""
    added = call("POST", f"/forms/{segment(form)}/destinations", json={"url": url, **on_top_of({}, fields)})
    own = registry.TYPES[added["type"]]
    words = f"Added destination {added['id']}, on queue {added['queue']}: {added['url']}"
    if own.signs:
        words += f"\nIts signing secret is shown only now: {added['secret']}"
    submit = f"Send a submission:         formrelay submit {shlex.quote(form)} FILE\n"
    stored = f"Send those already stored: formrelay destination backfill {added['id']}"
    if own.starts_with_backfill:
        stored = f"Follow those already stored, which are queued: formrelay destination show {added['id']}"
    hint = (
        f"Try it:                    formrelay destination test {added['id']}\n"
        f"{submit if own.sends_history else ''}{stored}"
    )
    report(added, as_json, words, hint)


@app.command("list")
def list_destinations(
    form: Annotated[str | None, flag("Only those of this form.", "key")] = None, as_json: AsJson = False
) -> None:
    """List the destinations."""
    empty = "No destinations yet. Add one: formrelay destination add FORM URL"
    print_list(
        items("/destinations", form=form),
        as_json,
        "id name form queue type in_step waiting out_of_step url when",
        empty,
    )


@app.command()
def show(id: _Id, as_json: AsJson = False) -> None:
    """Show a destination's fields, without its secrets."""
    shown = call("GET", f"/destinations/{id}")
    if not as_json:
        own = registry.TYPES[shown["type"]]
        shown = {
            name: value
            for name, value in flattened(shown).items()
            if name not in own.also_accepts and (value or name not in _IN_OBJECTS)
        }
        shown["auth"] = _auth_in_words(own, flattened(shown["auth"] or {}))
        shown |= {name: list(value) for name, value in shown.items() if isinstance(value, dict)}
        shown["retry"] = "no retries" if shown["retry"] == [] else shown["retry"] or "the standard schedule"
    print_item(shown, as_json)
    if not as_json and int(shown["out_of_step"]):
        note(f"To send what the receiver lacks: formrelay destination backfill {id}")


def _auth_in_words(own: AnyType, auth: dict[str, str | None]) -> str:
    visible = [value for value in auth.values() if value is not None]
    hidden = [f"a {own.fields[name].setting.label.lower()}" for name, value in auth.items() if own.fields[name].hidden]
    return ", with ".join(filter(None, (", ".join(visible), " and ".join(hidden))))


@app.command()
@with_destination_flags
def edit(
    fields: dict[str, Any],
    id: _Id,
    url: Annotated[str | None, flag("A new URL. What is undelivered moves to its queue.", "url")] = None,
    reset: Annotated[list[str] | None, flag("Give fields, such as auth or rate, their defaults.", "field,...")] = None,
    as_json: AsJson = False,
) -> None:
    """Change the fields that are given, for undelivered deliveries too."""
    defaults = dict.fromkeys(name.replace("-", "_") for name in listed(reset) or ())
    stored = call("GET", f"/destinations/{id}") | dict.fromkeys(defaults, ())
    changes = defaults | on_top_of(stored, fields) | given({"url": url})
    if not changes:
        raise BadContent("Nothing to change. Give a field as a flag, such as --url or --when.")
    changed = call("PATCH", f"/destinations/{id}", json=changes)
    hint = f"To bring the receiver in step with the new settings: formrelay destination backfill {id}"
    is_behind = int(changed["out_of_step"]) or int(changed["unchecked"]) or changed["when"] != stored["when"]
    report(changed, as_json, f"Changed destination {id}.", hint if is_behind else None)


@app.command()
def confirm(id: _Id, as_json: AsJson = False) -> None:
    """Keep the settings although a source's new form version drops what they use, and send what waited."""
    report(call("PATCH", f"/destinations/{id}", json={}), as_json, f"Destination {id} gets all versions of its form.")


@app.command()
def remove(id: _Id, as_json: AsJson = False) -> None:
    """Remove a destination, and discard what it has not been sent."""
    report(call("DELETE", f"/destinations/{id}"), as_json, f"Removed destination {id}.")


@app.command()
def preview(id: _Id, as_json: AsJson = False) -> None:
    """Show what a destination would get for its newest matching submission. Nothing is sent."""
    shown = call("GET", f"/destinations/{id}/preview")
    lines = [f"{shown['method']} {shown['url']}", *(f"{name}: {value}" for name, value in shown["headers"].items())]
    report(shown, as_json, "\n".join(lines + (["", shown["body"]] if shown["body"] else [])))


@app.command()
def test(
    id: _Id,
    submission: Annotated[str | None, flag("Send this submission, not made-up answers.", "id")] = None,
    as_json: AsJson = False,
) -> None:
    """Send one request now and show the reply. Fails unless the receiver takes it."""
    own = registry.TYPES[call("GET", f"/destinations/{id}")["type"]]
    attempt = call("POST", f"/destinations/{id}/test", json={"submission": submission})
    (print_json if as_json else print_attempt)(attempt)
    if not attempt["delivered"]:
        raise Unavailable(f"The receiver did not accept the test. It needs {own.success}.")


@app.command()
def backfill(
    id: _Id,
    since: Annotated[str | None, flag("Only what was submitted since then (ISO 8601).", "time")] = None,
    dry_run: Annotated[bool, switch("--dry-run", "Count, but queue nothing.")] = False,
    again: Annotated[bool, switch("--all", "Send even what the destination has.")] = False,
    count: Annotated[int | None, flag("Agree to queue at most this many. Email needs it, or asks.", "n")] = None,
    as_json: AsJson = False,
) -> None:
    """Queue what a destination's receiver lacks, has wrong, or should no longer have."""
    path, options = f"/destinations/{id}/backfill", {"since": since, "all": again}
    if count is None and not dry_run and not registry.TYPES[call("GET", f"/destinations/{id}")["type"]].sends_history:
        count = _agreed(int(call("POST", path, json=options | {"dry_run": True})["queued"]), may_ask=not as_json)
    result = call("POST", path, json=options | {"dry_run": dry_run, "count": count})
    words = f"{'Would queue' if dry_run else 'Queued'} {counted(int(result['queued']), 'delivery', 'deliveries')}"
    events = [f"{int(count):,} {event}" for event, count in result.get("events", {}).items() if int(count)]
    report(result, as_json, f"{words}: {', '.join(events)}." if events else f"{words}.")


def _agreed(count: int, *, may_ask: bool) -> int:
    would = f"This backfill would send {counted(count, 'message')}."
    if count and not (may_ask and sys.stdin.isatty()):
        raise Conflict(f"Nothing was queued. {would} To agree to that, repeat it with --count {count}.")
    if count:
        typer.confirm(f"{would} Continue?", abort=True, err=True)
    return count


@app.command()
def replay(id: _Id, as_json: AsJson = False) -> None:
    """Queue a destination's failed deliveries again, oldest first."""
    result = call("POST", f"/destinations/{id}/replay")
    report(result, as_json, f"Queued {counted(int(result['queued']), 'delivery', 'deliveries')}.")


@app.command()
def rotate_secret(id: _Id, as_json: AsJson = False) -> None:
    """Make a new signing secret. The old one signs beside it for 24 hours."""
    result = call("POST", f"/destinations/{id}/rotate-secret")
    report(result, as_json, result["secret"], "This secret is shown only now. Give it to the receiver within 24 hours.")


@app.command()
def revoke_links(id: _Id, as_json: AsJson = False) -> None:
    """End every link to a file or report that a destination was sent."""
    result = call("POST", f"/destinations/{id}/revoke-links")
    report(result, as_json, f"The links that destination {id} was sent no longer work.")
