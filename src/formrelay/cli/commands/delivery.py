"""`formrelay delivery`: lists, shows, replays and discards deliveries."""

import textwrap
from typing import Annotated, Any

import typer

from formrelay.base.clock import parse_moment
from formrelay.cli.client import Client, call, items, segment
from formrelay.cli.flags import argument, flag
from formrelay.cli.output import AsJson, print_item, print_list, report, say

app = typer.Typer(help="Follow deliveries, and replay or discard one.")

_Id = Annotated[str, argument("ID", "The delivery's id, which its receiver sees as webhook-id.")]


@app.command("list")
def list_deliveries(
    state: Annotated[str | None, flag("Only those in this state.", "pending|delivered|failed|discarded")] = None,
    destination: Annotated[int | None, flag("Only those to this destination.", "n")] = None,
    queue: Annotated[int | None, flag("Only those in this queue.", "n")] = None,
    submission: Annotated[str | None, flag("Only those of this submission.", "id")] = None,
    as_json: AsJson = False,
) -> None:
    """List deliveries, oldest first. The failed ones are the error queue."""
    found = items("/deliveries", state=state, destination=destination, queue=queue, submission=submission)
    print_list(found, as_json, "id state event submission revision destination queue next_attempt_at", "No deliveries.")


@app.command()
def show(id: _Id, as_json: AsJson = False) -> None:
    """Show a delivery, with each attempt and its reply."""
    delivery = call("GET", f"/deliveries/{segment(id)}")
    print_item(delivery, as_json, without="attempts")
    for number, attempt in enumerate(() if as_json else delivery["attempts"], 1):
        print_attempt(attempt, f"\nAttempt {number}")


@app.command()
def replay(id: _Id, as_json: AsJson = False) -> None:
    """Queue a delivery again, or its submission's newest state if that is newer."""
    with Client() as client:
        reply = client.request("POST", f"/deliveries/{segment(id)}/replay")
    queued = reply.headers.get("location", "").rpartition("/")[2]
    words = f"Replayed {id}." if queued == id else f"Queued the submission's newest state as {queued}."
    nothing = "Nothing was queued: the destination does not take the event that this submission needs."
    report(client.decode(reply), as_json, words if queued else nothing)


@app.command()
def discard(id: _Id, as_json: AsJson = False) -> None:
    """Drop a pending or failed delivery."""
    report(call("POST", f"/deliveries/{segment(id)}/discard"), as_json, f"Discarded {id}. No further attempt is made.")


def print_attempt(attempt: Any, title: str = "Sent") -> None:
    took = parse_moment(attempt["finished_at"], "finished_at") - parse_moment(attempt["started_at"], "started_at")
    outcome = ", ".join(filter(None, [attempt["status"] and f"status {attempt['status']}", attempt["error"]]))
    say(f"{title} at {attempt['started_at']}, {took:,} ms: {outcome or 'accepted'}")
    if attempt["response"]:
        # Marked line by line, so that a reply cannot pass for this command's own words.
        say(textwrap.indent("\n".join(attempt["response"].splitlines()), "  | ", lambda line: True))
