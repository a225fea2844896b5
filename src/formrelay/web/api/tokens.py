"""API routes that make, list and revoke tokens."""

from functools import partial

from litestar import delete, get, patch, post
from litestar.types import ControllerRouterHandler
from msgspec import Struct
from msgspec.structs import asdict

from formrelay.base.clock import iso, optional_iso
from formrelay.store.engine.pages import Paging
from formrelay.store.queries import tokens
from formrelay.web.api.listing import After, Id, Limit, Listing, listing
from formrelay.web.bodies import read_json
from formrelay.web.request import RelayRequest


class Token(Struct):
    id: int
    name: str
    scope: tokens.Scope
    form: int | None
    created_at: str
    member: str
    last_four: str | None
    last_used_at: str | None


class NewToken(Token):
    token: str


class ListedToken(Token):
    last_received_at: str | None  # when a submission last came through it


def _listed(received: dict[int, int | None], token: tokens.Token) -> ListedToken:
    return ListedToken(**asdict(shown_token(token)), last_received_at=optional_iso(received[token.id]))


def shown_token(token: tokens.Token) -> Token:
    return Token(
        token.id,
        token.name,
        token.scope,
        token.form_id,
        iso(token.created_at),
        token.member,
        token.last_four,
        optional_iso(token.last_used_at),
    )


@post("/tokens")
async def add_token(request: RelayRequest) -> NewToken:
    """Make a token. It is shown only here."""
    token, secret = await request.relay.tokens.add(request.caller, await read_json(request))
    return NewToken(**asdict(shown_token(token)), token=secret)


@get("/tokens")
async def list_tokens(request: RelayRequest, limit: Limit = 100, after: After = None) -> Listing[ListedToken]:
    """The tokens that have not been revoked."""
    page = await request.relay.tokens.page(request.caller, Paging(limit, after))
    return listing(page, partial(_listed, await request.relay.silence.of_tokens(page.items)))


@get("/tokens/{id:int}")
async def get_token(request: RelayRequest, id: Id) -> ListedToken:
    """One token, without its secret."""
    token = await request.relay.tokens.get(request.caller, id)
    return _listed(await request.relay.silence.of_tokens([token]), token)


@patch("/tokens/{id:int}")
async def change_token(request: RelayRequest, id: Id) -> Token:
    """Give a token another `name`."""
    return shown_token(await request.relay.tokens.change(request.caller, id, await read_json(request)))


@delete("/tokens/{id:int}")
async def revoke_token(request: RelayRequest, id: Id) -> None:
    """Revoke a token at once."""
    await request.relay.tokens.revoke(request.caller, id)


ROUTES: list[ControllerRouterHandler] = [add_token, list_tokens, get_token, change_token, revoke_token]
