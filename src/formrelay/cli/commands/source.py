"""`formrelay source`: lists, shows, pauses, resumes and removes sources. `formrelay pull` adds and changes them."""

from typing import Annotated

import typer

from formrelay.cli.client import call, items
from formrelay.cli.flags import argument
from formrelay.cli.output import AsJson, print_item, print_list, report, say

app = typer.Typer(help="Watch and control the forms that the server pulls. `formrelay pull` adds one.")

_Id = Annotated[int, argument("ID", "The source's number.")]
_IN_WORDS = ("asked_round", "current_round", "last_round", "last_full_round", "problems", "paused")


@app.command("list")
def list_sources(as_json: AsJson = False) -> None:
    """List the sources and how each is doing."""
    empty = "No sources yet. See how to add one: formrelay pull --help"
    print_list(items("/sources"), as_json, "id form_key type state every last_success_at url", empty)


@app.command()
def show(id: _Id, as_json: AsJson = False) -> None:
    """Show a source, its last round, and what could not be taken."""
    source = call("GET", f"/sources/{id}")
    if as_json:
        print_item(source, as_json)
        return
    shown = {name: value for name, value in source.items() if name not in _IN_WORDS}
    for name in ("current_round", "last_round"):
        if counts := source[name]:
            shown[name] = ", ".join(
                f"{counts[each]} {each}" for each in ("new", "changed", "known", "refused", "deleted")
            )
    print_item(shown, as_json)
    for problem in source["problems"]:
        say(f"{'Refused' if problem['refused'] else 'Note on'} {problem['place']}: {problem['detail']}")


@app.command()
def pause(id: _Id, as_json: AsJson = False) -> None:
    """Pull nothing until the source is resumed."""
    source = call("PATCH", f"/sources/{id}", json={"paused": True})
    report(source, as_json, f"Paused source {id}.", f"To pull again: formrelay source resume {id}")


@app.command()
def resume(id: _Id, as_json: AsJson = False) -> None:
    """End a pause, and start a round at once."""
    source = call("PATCH", f"/sources/{id}", json={"paused": False})
    report(source, as_json, f"Resumed source {id}.", f"Check its progress: formrelay source show {id}")


@app.command()
def remove(id: _Id, as_json: AsJson = False) -> None:
    """Stop pulling, and erase the credentials. The form and its submissions stay."""
    report(call("DELETE", f"/sources/{id}"), as_json, f"Removed source {id}. Its form and submissions stay.")
