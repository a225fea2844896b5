"""Console pages that list, make, rename and revoke tokens."""

from typing import Any

from litestar import get, post

from formrelay.base.errors import BadContent, NotFound
from formrelay.web.api.listing import Id
from formrelay.web.console.connecting import phone_setup
from formrelay.web.console.pages import Html, ask_first, paging_of, redirect, refused, render
from formrelay.web.console.posted import fields_of
from formrelay.web.request import RelayRequest


async def _listed(request: RelayRequest) -> dict[str, Any]:
    page = await request.relay.tokens.page(request.caller, paging_of(request))
    return {
        "page": page,
        "received": await request.relay.silence.of_tokens(page.items),
        "form_names": await request.relay.overview.form_names(request.caller),
    }


@get("/tokens")
async def tokens(request: RelayRequest) -> Html:
    return render(request, "tokens.html", typed={"scope": "submit"}, **await _listed(request))


@post("/tokens")
async def add(request: RelayRequest) -> Html:
    typed = {name: fields_of(request).text(name) for name in ("name", "scope", "form")}
    try:
        wanted = {"scope": "submit"} | {name: text for name, text in typed.items() if text}
        token, secret = await request.relay.tokens.add(request.caller, wanted)
    except (BadContent, NotFound) as error:
        return refused(request, error, "tokens.html", typed=typed, **await _listed(request))
    phone = phone_setup(request, secret, token.name) if token.scope == "submit" else None
    return render(request, "token_made.html", token=token, secret=secret, phone=phone)


@get("/tokens/{id:int}")
async def show(request: RelayRequest, id: Id) -> Html:
    token = await request.relay.tokens.get(request.caller, id)
    return render(
        request, "token.html", token=token, form_names=await request.relay.overview.form_names(request.caller)
    )


@post("/tokens/{id:int}")
async def rename(request: RelayRequest, id: Id) -> Html:
    await request.relay.tokens.change(request.caller, id, {"name": fields_of(request).text("name")})
    return redirect(request, "/tokens", "The name is saved.")


@post("/tokens/{id:int}/revoke")
async def revoke(request: RelayRequest, id: Id) -> Html:
    token = await request.relay.tokens.get(request.caller, id)
    consequence = "Every phone, page or program that uses it is refused from now on. What it submitted stays."
    if asking := ask_first(request, f"Revoke “{token.name}”?", consequence, button="Revoke the token", back="/tokens"):
        return asking
    await request.relay.tokens.revoke(request.caller, id)
    return redirect(request, "/tokens", "The token is revoked.")


ROUTES = [tokens, add, show, rename, revoke]
