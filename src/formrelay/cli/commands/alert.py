"""`formrelay alert`: lists and shows alerts."""

from typing import Annotated

import typer

from formrelay.cli.client import call, items
from formrelay.cli.flags import argument
from formrelay.cli.output import AsJson, print_item, print_list, say

app = typer.Typer(help="Read what formrelay has told you about your queues, sources and forms.")


@app.command("list")
def list_alerts(as_json: AsJson = False) -> None:
    """List the alerts, each with its first line."""
    alerts = (alert if as_json else alert | {"text": alert["text"].partition("\n")[0]} for alert in items("/alerts"))
    print_list(alerts, as_json, "id kind queue form created_at text", "No alerts.")


@app.command()
def show(id: Annotated[int, argument("ID", "The alert's number.")], as_json: AsJson = False) -> None:
    """Show an alert in full."""
    alert = call("GET", f"/alerts/{id}")
    print_item(alert, as_json, without="text")
    if not as_json:
        say("\n" + alert["text"].replace("\r\n", "\n"))
