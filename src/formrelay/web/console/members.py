"""Console pages that invite, change and remove members, and that show who did what."""

from typing import Any, get_args

from litestar import get, post

from formrelay.app.access import ROLES
from formrelay.base.errors import BadContent, Conflict
from formrelay.base.exact_json import expect_one_of
from formrelay.store.queries.activity_log import Kind
from formrelay.store.queries.members import Role
from formrelay.web.api.listing import Id
from formrelay.web.console.pages import Html, ask_first, paging_of, redirect, refused, render
from formrelay.web.console.posted import fields_of
from formrelay.web.request import RelayRequest


async def _listed(request: RelayRequest) -> dict[str, Any]:
    return {"page": await request.relay.members.page(request.caller, paging_of(request, newest_first=False))}


@get("/members")
async def members(request: RelayRequest) -> Html:
    return render(request, "members.html", typed={"role": "viewer"}, **await _listed(request))


@post("/members")
async def invite(request: RelayRequest) -> Html:
    typed = {name: fields_of(request).text(name) for name in ("email", "role")}
    try:
        invitation = await request.relay.members.add(request.caller, typed)
    except (BadContent, Conflict) as error:
        return refused(request, error, "members.html", typed=typed, **await _listed(request))
    return render(request, "member_invited.html", invitation=invitation)


@get("/members/{id:int}")
async def member(request: RelayRequest, id: Id) -> Html:
    return render(request, "member.html", shown=await request.relay.members.get(request.caller, id))


@post("/members/{id:int}/link")
async def link(request: RelayRequest, id: Id) -> Html:
    return render(request, "member_invited.html", invitation=await request.relay.members.link(request.caller, id))


@post("/members/{id:int}/role")
async def change_role(request: RelayRequest, id: Id) -> Html:
    shown = await request.relay.members.get(request.caller, id)
    role: Role = expect_one_of(fields_of(request).text("role"), "role", ROLES)
    words = f"{'a' if role == 'viewer' else 'an'} {role}"
    is_demotion = ROLES.index(role) < ROLES.index(shown.role)
    if is_demotion and (asking := await _ask(request, id, role, f"Make {shown.email} {words}?")):
        return asking
    await request.relay.members.change(request.caller, id, {"role": role})
    return redirect(request, "/" if id == request.caller.member_id else "/members", f"{shown.email} is {words}.")


@post("/members/{id:int}/remove")
async def remove(request: RelayRequest, id: Id) -> Html:
    shown = await request.relay.members.get(request.caller, id)
    if asking := await _ask(request, id, None, f"Remove {shown.email}?"):
        return asking
    await request.relay.members.remove(request.caller, id)
    return redirect(request, "/members", f"{shown.email} is removed.")


async def _ask(request: RelayRequest, member_id: int, role: Role | None, question: str) -> Html | None:
    """Ask before a removal or a demotion, and again if the tokens that it ends are no longer those that were listed."""
    ending = await request.relay.members.ending_tokens(request.caller, member_id, role)
    fields, listed = fields_of(request), ",".join(str(token.id) for token in ending)
    if fields.text("tokens") != listed:
        fields.pairs = [pair for pair in fields.pairs if pair[0] not in ("confirmed", "tokens")]
    names = "; ".join(
        f"“{token.name}” ({token.scope}{f', ends in {token.last_four}' if token.last_four else ''})" for token in ending
    )
    revoked = f"These tokens, which they made, are revoked: {names}." if ending else "No token is revoked."
    consequence = f"It holds at once. {revoked} Phones and other submit tokens keep working."
    button, back = "Change the role" if role else "Remove the member", f"/members/{member_id}"
    return ask_first(request, question, consequence, button=button, back=back, agreed=[("tokens", listed)])


@get("/activity")
async def activity(request: RelayRequest) -> Html:
    kinds: tuple[Kind, ...] = get_args(Kind)
    kind = next((each for each in kinds if each == request.query_params.get("kind")), None)
    page = await request.relay.activity.page(request.caller, kind, paging_of(request))
    return render(request, "activity.html", page=page, kinds=kinds, kind=kind)


ROUTES = [members, invite, member, link, change_role, remove, activity]
