"""The middleware that makes every POST of a signed-in owner safe to repeat. `app.actions` decides what a repeat is."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import cast

from litestar import get
from litestar.types import ASGIApp, HTTPResponseStartEvent, Message, Receive, Scope, Send

from formrelay.app.accounts.sessions import SESSION_LIFETIME
from formrelay.app.actions import Action, Outcome
from formrelay.app.relay import Relay
from formrelay.base.errors import NotFound
from formrelay.store.queries.actions import StoredAction
from formrelay.web.console.cookies import cookie, read_cookie
from formrelay.web.console.guards import READING, require_same_origin, require_session
from formrelay.web.console.pages import Html, as_number, here, html, redirect, referring_page, render
from formrelay.web.console.posted import Posted, page_key, read_posted, session_mac
from formrelay.web.request import RelayRequest


@dataclass
class _Reply:
    """A reply that is held back, to be stored or replaced before the browser gets it."""

    status: int = 500
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    body: bytes = b""

    async def take(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status, self.headers = message["status"], list(message["headers"])
        elif message["type"] == "http.response.body":
            self.body += message["body"]

    async def send(self, send: Send) -> None:
        await send(HTTPResponseStartEvent(type="http.response.start", status=self.status, headers=self.headers))
        await send({"type": "http.response.body", "body": self.body, "more_body": False})


def safe_to_repeat(app: ASGIApp) -> ASGIApp:
    """Checks a request's origin, session and token, and then lets its route act at most once."""
    running: dict[tuple[Relay, bytes, str], asyncio.Task[_Reply]] = {}

    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        request = RelayRequest(scope, receive, send)
        require_same_origin(request)
        await require_session(request)
        if request.method in READING:
            await app(scope, receive, send)
            return
        async with read_posted(request) as posted:
            if posted is None:
                await app(scope, receive, send)
                return
            action = _action(request, posted)
            # A double click shares one reply. That also covers what leaves no record, such as a test delivery.
            key = request.relay, action.page, action.content
            if key in running:
                reply = await asyncio.shield(running[key])
            else:
                running[key] = asyncio.create_task(_reply(request, action, lambda take: app(scope, receive, take)))
                try:
                    reply = await running[key]
                finally:
                    del running[key]
        await reply.send(send)

    return middleware


def _action(request: RelayRequest, posted: Posted) -> Action:
    address = here(request)
    return Action(
        request.caller.owner_id,
        page_key(posted.page, address),
        session_mac(request, f"address {address}"),
        # Keyed by the session, which is not stored, so that no password or answer can be guessed from it.
        session_mac(request, f"content {posted.digest}"),
        seen=as_number(read_cookie(request, "seen")) or 0,
        page_is_waiting="x-refresh" in request.headers,
    )


async def _reply(request: RelayRequest, action: Action, route: Callable[[Send], Awaitable[None]]) -> _Reply:
    actions, reply = request.relay.actions, _Reply()
    earlier = await actions.repeated_by(action)
    if earlier and earlier.content == action.content and (repeat := await _repeat(request, action, earlier)):
        return repeat
    with actions.under_way(action):
        with actions.once(action):
            await route(reply.take)
        if action.number is not None and not action.stopped:
            await _end(request, action, action.number, reply)
            return reply
    # A preview stands. A refusal must not hide that an earlier try was saved, and may even have been caused by that.
    if (action.stopped or reply.status != 200) and (earlier := await actions.repeated_by(action)):
        return await _repeat(request, action, earlier) or reply
    return reply


async def _end(request: RelayRequest, action: Action, number: int, reply: _Reply) -> None:
    actions = request.relay.actions
    if reply.status >= 500:
        await actions.end(action, None)
    elif reply.status >= 400:
        await actions.forget(action)
    else:
        location = dict(reply.headers).get(b"location", b"").decode("latin-1")
        await actions.end(action, Outcome(location, request.state.get("message", ""), reply.body.decode()))
        reply.headers.append(_seen(request, number))


async def _repeat(request: RelayRequest, action: Action, earlier: StoredAction) -> _Reply | None:
    """The reply to a repeat. None if the earlier action was refused after all."""
    ended = await request.relay.actions.when_ended(action.owner_id, earlier.id)
    if ended is None:
        return None
    outcome = request.relay.actions.outcome(ended)
    if outcome and ended.content == action.content:
        page = _show(request, outcome, " This page was sent before, so it was not done again." * _knows(action, ended))
    else:
        fields = request.state.get("fields")
        page = render(
            request,
            "sent_before.html",
            409,
            earlier=ended,
            outcome=outcome,
            may_send_again=not (action.page_is_waiting and ended.page == action.page),
            fields=fields and fields.without_token(),
            back=referring_page(request),
        )
    reply = _Reply()
    await cast(ASGIApp, page.to_asgi_response(None, request))(request.scope, request.receive, reply.take)
    reply.headers.append(_seen(request, max(ended.number, action.seen)))
    return reply


def _knows(action: Action, earlier: StoredAction) -> bool:
    return earlier.number <= action.seen and not action.page_is_waiting


def _seen(request: RelayRequest, number: int) -> tuple[bytes, bytes]:
    return cookie(request, "seen", str(number), SESSION_LIFETIME).to_encoded_header()


def _show(request: RelayRequest, outcome: Outcome, note: str = "") -> Html:
    if outcome.location:
        return redirect(request, outcome.location, (outcome.message + note).strip())
    return html(outcome.page)


@get("/outcome")
async def earlier_outcome(request: RelayRequest) -> Html:
    wanted, actions = request.query_params.get("of", ""), request.relay.actions
    earlier = await actions.when_ended(request.caller.owner_id, wanted) if wanted.isalnum() else None
    if outcome := earlier and actions.outcome(earlier):
        return _show(request, outcome)
    raise NotFound("The reply to that action is no longer kept. What it saved is still there.")


ROUTES = [earlier_outcome]
