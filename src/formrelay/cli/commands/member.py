"""`formrelay member`: invites, lists, changes and removes the members of an account."""

from typing import Annotated, Any

import typer

from formrelay.base.errors import Conflict
from formrelay.base.plurals import counted
from formrelay.cli.client import call, given, items
from formrelay.cli.flags import argument, flag, switch
from formrelay.cli.output import AsJson, note, one_line, print_item, print_list, report

app = typer.Typer(help="Invite colleagues to your account, and set what each may do.")

_ROLES = "viewer|editor|admin"
_Id = Annotated[int, argument("ID", "The member's number.")]
_Confirm = Annotated[bool, switch("--confirm", "Do it although it revokes tokens that the member made.")]


@app.command()
def add(
    email: Annotated[str, argument("EMAIL", "The colleague's email address.")],
    role: Annotated[str, flag("What they may do.", _ROLES)] = "viewer",
    as_json: AsJson = False,
) -> None:
    """Invite a member, and print their sign-in link."""
    _report_link(call("POST", "/members", json={"email": email, "role": role}), as_json)


@app.command("list")
def list_members(as_json: AsJson = False) -> None:
    """List the members."""
    print_list(items("/members"), as_json, "id role alerts has_password email", "No members.")


@app.command()
def show(id: _Id, as_json: AsJson = False) -> None:
    """Show a member."""
    print_item(call("GET", f"/members/{id}"), as_json)


@app.command("set")
def change(
    id: _Id,
    role: Annotated[str | None, flag("What they may do.", _ROLES)] = None,
    alerts: Annotated[bool | None, switch("--alerts/--no-alerts", "Whether alerts are emailed to them.")] = None,
    confirm: _Confirm = False,
    as_json: AsJson = False,
) -> None:
    """Change a member's role, or whether they get alerts."""
    if role:
        _list_ending_tokens(id, role, confirm)
    print_item(call("PATCH", f"/members/{id}", json=given({"role": role, "alerts": alerts})), as_json)


@app.command()
def link(id: _Id, as_json: AsJson = False) -> None:
    """Make a new sign-in link, for example after a forgotten password."""
    _report_link(call("POST", f"/members/{id}/link"), as_json)


@app.command()
def remove(id: _Id, confirm: _Confirm = False, as_json: AsJson = False) -> None:
    """Remove a member. Phones that they set up keep working."""
    _list_ending_tokens(id, None, confirm)
    report(call("DELETE", f"/members/{id}"), as_json, f"Removed member {id}.")


def _report_link(member: dict[str, Any], as_json: bool) -> None:
    sent = "It was also emailed to them." if member["emailed"] else "It was not emailed, so give it to them."
    hint = f"This link sets the password of member {member['id']}, {member['email']} ({member['role']}), once. {sent}"
    report(member, as_json, member["signin_url"], hint)


def _list_ending_tokens(member_id: int, role: str | None, confirm: bool) -> None:
    ending = [*items(f"/members/{member_id}/ending-tokens", role=role)]
    for token in ending:
        used = f"last used {token['last_used_at']}" if token["last_used_at"] else "no use is recorded"
        note(f"Token {token['id']} ({token['scope']}), {used}: {one_line(token['name'])}")
    if ending and not confirm:
        raise Conflict(f"Nothing was changed. This would revoke {counted(len(ending), 'token')}. Add --confirm.")
