"""API routes that invite, list, change and remove the members of an account."""

from litestar import delete, get, patch, post
from litestar.params import FromQuery
from litestar.types import ControllerRouterHandler
from msgspec import Struct
from msgspec.structs import asdict

from formrelay.app.access import ROLES
from formrelay.app.accounts.members import Invitation
from formrelay.base.clock import iso
from formrelay.base.exact_json import expect_one_of
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.queries import members
from formrelay.web.api.listing import After, Id, Limit, Listing, listing
from formrelay.web.api.tokens import Token, shown_token
from formrelay.web.bodies import read_json
from formrelay.web.request import RelayRequest


class Member(Struct):
    id: int
    email: str
    role: members.Role
    alerts: bool
    has_password: bool
    created_at: str


class InvitedMember(Member):
    signin_url: str
    emailed: bool


def _shown(member: members.Member) -> Member:
    has_password = bool(member.has_password)
    return Member(member.id, member.email, member.role, member.gets_alerts, has_password, iso(member.created_at))


def _invited(invitation: Invitation) -> InvitedMember:
    shown = asdict(_shown(invitation.member))
    return InvitedMember(**shown, signin_url=invitation.signin_url, emailed=invitation.emailed)


@post("/members")
async def add_member(request: RelayRequest) -> InvitedMember:
    """Invite a member. `signin_url` sets their password, once. It is also emailed, where there is a mail server."""
    return _invited(await request.relay.members.add(request.caller, await read_json(request)))


@get("/members")
async def list_members(request: RelayRequest, limit: Limit = 100, after: After = None) -> Listing[Member]:
    """The members of the account."""
    return listing(await request.relay.members.page(request.caller, Paging(limit, after)), _shown)


@get("/members/{id:int}")
async def get_member(request: RelayRequest, id: Id) -> Member:
    """One member."""
    return _shown(await request.relay.members.get(request.caller, id))


@get("/members/{id:int}/ending-tokens")
async def list_ending_tokens(request: RelayRequest, id: Id, role: FromQuery[str | None] = None) -> Listing[Token]:
    """The tokens that would be revoked if the member got `role`, or, without `role`, were removed."""
    wanted = expect_one_of(role, "role", ROLES) if role else None
    return listing(Page(await request.relay.members.ending_tokens(request.caller, id, wanted), None), shown_token)


@patch("/members/{id:int}")
async def change_member(request: RelayRequest, id: Id) -> Member:
    """Change a member's `role` or `alerts`. Their tokens that could do more than the new role are revoked."""
    return _shown(await request.relay.members.change(request.caller, id, await read_json(request)))


@post("/members/{id:int}/link", status_code=200)
async def link_member(request: RelayRequest, id: Id) -> InvitedMember:
    """Make a new sign-in link, as for a forgotten password. The member's earlier links stop working."""
    return _invited(await request.relay.members.link(request.caller, id))


@delete("/members/{id:int}")
async def remove_member(request: RelayRequest, id: Id) -> None:
    """Remove a member, and revoke the tokens that they made. Their `submit` tokens stay."""
    await request.relay.members.remove(request.caller, id)


ROUTES: list[ControllerRouterHandler] = [
    add_member,
    list_members,
    get_member,
    list_ending_tokens,
    change_member,
    link_member,
    remove_member,
]
