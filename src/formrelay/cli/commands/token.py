"""`formrelay token`: makes, lists and revokes API tokens."""

from typing import Annotated

import typer

from formrelay.cli.client import call, items
from formrelay.cli.flags import argument, flag
from formrelay.cli.output import AsJson, print_item, print_list, report

app = typer.Typer(help="Make and revoke tokens for programs, phones and web pages.")

_Id = Annotated[int, argument("ID", "The token's number.")]


@app.command()
def add(
    name: Annotated[str | None, flag("What the token is for.")] = None,
    scope: Annotated[str | None, flag("What it may do. Default: admin.", "admin|editor|viewer|read|submit")] = None,
    form: Annotated[str | None, flag("Limit it to this form.", "key")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token."""
    token = call("POST", "/tokens", json={"name": name, "scope": scope, "form": form})
    report(token, as_json, token["token"], f"This is token {token['id']} ({token['scope']}). It is shown only now.")


@app.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    print_list(items("/tokens"), as_json, "id scope form last_four last_used_at created_at name", "No tokens.")


@app.command()
def show(id: _Id, as_json: AsJson = False) -> None:
    """Show a token, without its secret."""
    print_item(call("GET", f"/tokens/{id}"), as_json)


@app.command("set")
def change(id: _Id, name: Annotated[str, flag("Who or what uses it.")], as_json: AsJson = False) -> None:
    """Give a token another name."""
    print_item(call("PATCH", f"/tokens/{id}", json={"name": name}), as_json)


@app.command()
def remove(id: _Id, as_json: AsJson = False) -> None:
    """Revoke a token at once."""
    report(call("DELETE", f"/tokens/{id}"), as_json, f"Revoked token {id}.")
