"""`formrelay queue`: shows, pauses, resumes and retries queues."""

from collections import defaultdict
from typing import Annotated

import typer

from formrelay.base.plurals import counted
from formrelay.cli.client import call, items
from formrelay.cli.flags import argument
from formrelay.cli.output import AsJson, note, print_item, print_list, report

app = typer.Typer(help="Watch and control queues. There is one for each URL that a destination has.")

_Id = Annotated[int, argument("ID", "The queue's number.")]


@app.command("list")
def list_queues(as_json: AsJson = False) -> None:
    """List the queues and what each is doing."""
    empty = "No queues yet. Adding a destination makes one: formrelay destination add FORM URL"
    names: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for destination in () if as_json else items("/destinations"):
        names[destination["queue"]][destination["name"]] = None
    found = (each if as_json else each | {"names": ", ".join(names[each["id"]])} for each in items("/queues"))
    print_list(found, as_json, "id state pending failed next_attempt_at names url", empty)


@app.command()
def show(id: _Id, as_json: AsJson = False) -> None:
    """Show a queue."""
    queue = call("GET", f"/queues/{id}")
    print_item(queue, as_json)
    if not as_json and (queue["state"] in ("waiting", "held", "paused") or int(queue["failed"])):
        note(f"To send everything now, in order: formrelay queue catch-up {id}")


@app.command()
def catch_up(id: _Id, as_json: AsJson = False) -> None:
    """Put failed deliveries back ahead of those that wait, end a hold or a pause, and try now."""
    result = call("POST", f"/queues/{id}/catch-up")
    queued = int(result["queued"])
    again = f"Queued {counted(queued, 'failed delivery', 'failed deliveries')} again. " if queued else ""
    report(
        result,
        as_json,
        f"{again}What waits in queue {id} is tried now.",
        f"Check its progress: formrelay queue show {id}",
    )


@app.command()
def retry(id: _Id, as_json: AsJson = False) -> None:
    """Make the next attempt now. A held queue is resumed."""
    result = call("POST", f"/queues/{id}/retry")
    report(result, as_json, f"Queue {id} sends what is pending now.", f"Check its progress: formrelay queue show {id}")


@app.command()
def pause(id: _Id, as_json: AsJson = False) -> None:
    """Send nothing until the queue is resumed. New deliveries are still queued."""
    report(
        call("POST", f"/queues/{id}/pause"),
        as_json,
        f"Paused queue {id}.",
        f"To send again: formrelay queue resume {id}",
    )


@app.command()
def resume(id: _Id, as_json: AsJson = False) -> None:
    """End a pause or a hold, and start at once."""
    result = call("POST", f"/queues/{id}/resume")
    report(result, as_json, f"Resumed queue {id}.", f"Check its progress: formrelay queue show {id}")


@app.command()
def replay(id: _Id, as_json: AsJson = False) -> None:
    """Queue the failed deliveries again, oldest first."""
    result = call("POST", f"/queues/{id}/replay")
    report(result, as_json, f"Queued {counted(int(result['queued']), 'delivery', 'deliveries')}.")


@app.command()
def discard_failed(id: _Id, as_json: AsJson = False) -> None:
    """Drop the failed deliveries."""
    result = call("POST", f"/queues/{id}/discard-failed")
    report(result, as_json, f"Discarded {counted(int(result['discarded']), 'delivery', 'deliveries')}.")
