"""`formrelay owner`: manages owners directly in the store, so that it needs no token."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from formrelay.base.clock import Clock, iso
from formrelay.base.settings import StorageSettings
from formrelay.cli.event_loop import on_store
from formrelay.cli.flags import flag, with_settings
from formrelay.cli.output import AsJson, print_list, report

if TYPE_CHECKING:
    from formrelay.app.accounts.owners import Owners

app = typer.Typer(help="Manage owners: the accounts that have members, forms and destinations.")

Email = Annotated[
    str, typer.Argument(metavar="EMAIL", help="The email address of the account's first admin, which names it.")
]
_T = TypeVar("_T")


def _on_owners(storage: StorageSettings, work: Callable[["Owners"], Awaitable[_T]], *, create: bool = False) -> _T:
    from formrelay.app.accounts.owners import Owners

    return on_store(storage, lambda store: work(Owners(store, Clock())), create=create)


@app.command()
@with_settings
def add(storage: StorageSettings, email: Email, as_json: AsJson = False) -> None:
    """Make an account, with its first admin, a token and a sign-in link."""
    owner = _on_owners(storage, lambda owners: owners.add(email), create=True)
    words = (
        f"Added owner {owner.id}, {email}.\n\n"
        f"For the command line and the API (this token is shown only now):\n  export FORMRELAY_TOKEN={owner.token}\n\n"
        f"For the console (this link sets a password, once):\n  {owner.signin_url}"
    )
    report(owner, as_json, words)


@app.command("list")
@with_settings
def list_owners(storage: StorageSettings, as_json: AsJson = False) -> None:
    """List the owners."""
    everyone = _on_owners(storage, lambda owners: owners.everyone())
    shown = ({"id": owner.id, "email": owner.email, "created_at": iso(owner.created_at)} for owner in everyone)
    print_list(shown, as_json, "id email created_at", "There is no owner yet. Make one: formrelay owner add EMAIL")


@app.command()
@with_settings
def link(
    storage: StorageSettings,
    email: Email,
    member: Annotated[str | None, flag("The member it is for. Default: the first admin.", "EMAIL")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a new sign-in link, for example after a forgotten password."""
    url = _on_owners(storage, lambda owners: owners.link(email, member))
    report({"signin_url": url}, as_json, url, "This link sets a password, once. Earlier links no longer work.")


@app.command()
@with_settings
def remove(
    storage: StorageSettings,
    email: Email,
    erase: Annotated[bool, typer.Option("--erase", help="Erase their forms and submissions too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove an account with all its members."""
    _on_owners(storage, lambda owners: owners.remove(email, with_forms=erase))
    report({}, as_json, f"Removed {email}.")
