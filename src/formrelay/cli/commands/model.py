"""`formrelay model`: loads, shows and removes data models."""

from pathlib import Path
from typing import Annotated

import typer

from formrelay.base.plurals import counted
from formrelay.cli.client import call, items, segment
from formrelay.cli.flags import argument, flag, switch
from formrelay.cli.output import AsJson, as_text, print_item, print_list, report

app = typer.Typer(help="Load data models: the tables behind lookup questions.")

_Key = Annotated[str, argument("KEY", "The name by which forms refer to the data model.")]


@app.command()
def add(
    key: _Key,
    file: Annotated[Path, argument("FILE", "A CSV or xlsx table.")],
    id_column: Annotated[
        str | None, flag("The column of unique ids. Default: as before, or the first.", "column", "--id")
    ] = None,
    name: Annotated[
        str | None,
        flag("Each object's name, such as '{name} ({region})'. Default: as before, or the second column.", "pattern"),
    ] = None,
    encoding: Annotated[str | None, flag("The encoding of a CSV file that is not UTF-8.", "name")] = None,
    confirm: Annotated[bool, switch("--confirm", "Empty the data model even if a form uses it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Load a data model, or replace its rows."""
    fields = {"id": id_column, "name": name, "encoding": encoding}
    model = call("PUT", f"/models/{segment(key)}", query={"confirm": confirm}, fields=fields, files=[("file", file)])
    rows = counted(int(model["rows"]), "row")
    words = f"Loaded {rows} into {model['key']}, with the columns {as_text(model['columns'])}."
    report(model, as_json, words)


app.command("edit", help="Replace a data model's rows. The same as add.")(add)


@app.command("list")
def list_models(as_json: AsJson = False) -> None:
    """List the data models."""
    empty = "No data models yet. Load one: formrelay model add KEY FILE"
    print_list(items("/models"), as_json, "id key rows loaded_at columns", empty)


@app.command()
def show(key: _Key, as_json: AsJson = False) -> None:
    """Show a data model's size and columns."""
    print_item(call("GET", f"/models/{segment(key)}"), as_json)


@app.command()
def remove(key: _Key, as_json: AsJson = False) -> None:
    """Remove a data model that no form uses."""
    report(call("DELETE", f"/models/{segment(key)}"), as_json, f"Removed the data model {key}.")
