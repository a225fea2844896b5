"""The console's Connect tab: sets up a phone (by QR code), Kobo, a web page or a program to submit to a form."""

import base64
import json
import zlib
from typing import Any
from urllib.parse import urlsplit

from litestar import get, post
from markupsafe import Markup

from formrelay.app.forms.offers import on_phones
from formrelay.base.errors import BadContent
from formrelay.base.exact_json import Number, expect_one_of
from formrelay.base.intervals import read_interval, write_interval
from formrelay.net.addresses import is_loopback
from formrelay.web.api.listing import Id
from formrelay.web.console.pages import Html, redirect, refused, render
from formrelay.web.console.posted import fields_of
from formrelay.web.request import RelayRequest

_TOKEN_NAMES = {"phone": "Phone", "kobo": "KoboToolbox", "page": "Web page", "program": "Program"}


def phone_setup(request: RelayRequest, token: str, project: str) -> dict[str, Any]:
    url = f"{request.relay.public_url}/odk/{token}"
    return {"url": url, "code": collect_code(url, project), "local": is_loopback(urlsplit(url).hostname or "")}


async def _ways(request: RelayRequest, id: int) -> dict[str, Any]:
    shown = await request.relay.forms.get(request.caller, str(id))
    history = await request.relay.forms.versions(request.caller, str(id))
    served, newest = on_phones(history), history[-1]
    expectation = await request.relay.silence.of_form(request.caller, str(id))
    return {
        "form": shown.stored,
        "source": shown.form.source,
        "served": served,
        "newest": newest,
        "pulled_by": await request.relay.sources.of_form(request.caller, str(id)),
        "last_received_at": expectation.last_received_at,
        "expect_every": expectation.expect_every and write_interval(expectation.expect_every),
    }


@get("/forms/{id:int}/connect")
async def ways(request: RelayRequest, id: Id) -> Html:
    return render(request, "form_connect.html", **await _ways(request, id))


@post("/forms/{id:int}/expect")
async def expect(request: RelayRequest, id: Id) -> Html:
    text = fields_of(request).text("expect_every")
    try:
        await request.relay.silence.expect(
            request.caller, str(id), Number(read_interval(text, "Alert after")) if text else None
        )
    except BadContent as error:
        return refused(request, error, "form_connect.html", **await _ways(request, id) | {"expect_every": text})
    told = f"You are told when nothing arrives for {text}." if text else "You are not told when nothing arrives."
    return redirect(request, f"/forms/{id}/connect", told)


@post("/forms/{id:int}/connect")
async def connect(request: RelayRequest, id: Id) -> Html:
    form = (await request.relay.forms.get(request.caller, str(id))).stored
    way = expect_one_of(fields_of(request).text("way"), "way", _TOKEN_NAMES)
    wanted = {"name": fields_of(request).text("name"), "scope": "submit", "form": str(id)}
    _, token = await request.relay.tokens.add(request.caller, wanted, _TOKEN_NAMES[way])
    return render(
        request,
        "form_connected.html",
        form=form,
        way=way,
        token=token,
        url=f"{request.relay.public_url}/api/forms/{id}/submissions",
        phone=phone_setup(request, token, form.name) if way == "phone" else None,
    )


ROUTES = [ways, connect, expect]


_LONGEST_NAME = 60


def collect_settings(server_url: str, project: str) -> str:
    """Encodes ODK Collect's settings as base64 of zlib of JSON. It needs "general" and "admin", even when empty."""
    settings = {
        "general": {"server_url": server_url, "form_update_mode": "match_exactly", "autosend": "wifi_and_cellular"},
        "admin": {},
        "project": {"name": project[:_LONGEST_NAME]},
    }
    return base64.b64encode(zlib.compress(json.dumps(settings).encode())).decode()


def collect_code(server_url: str, project: str) -> Markup:
    """Draws the QR code that sets up ODK Collect: always black on white, or cameras cannot read it."""
    import segno  # which most servers never need

    code = segno.make_qr(collect_settings(server_url, project), error="m")
    return Markup(code.svg_inline(omitsize=True, dark="#000", light="#fff", svgclass=None, lineclass=None))
