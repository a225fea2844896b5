"""The OpenRosa server that ODK Collect and KoboCollect talk to. A phone's token is a segment of its server URL.

The addresses in the form list name a version, so that a download always matches the hash that was listed. Only the
protocol belongs here; XForms and instances are read in `formats`.
"""

from typing import Any

from litestar import Response, Router, get, head, post
from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler
from litestar.params import FromPath, FromQuery
from litestar.response import Stream

from formrelay.base.errors import Forbidden, Unauthenticated
from formrelay.web.api.authentication import SUBMIT
from formrelay.web.api.listing import Id
from formrelay.web.bodies import buffered_body, is_multipart, read_parts
from formrelay.web.downloads import download
from formrelay.web.instances import submit_instance_parts
from formrelay.web.openrosa import replies
from formrelay.web.request import RelayRequest

_VERSION = "/forms/{form:int}/{version:int}"
# What a phone is asked to keep one piece below. A small piece costs little to send again over a bad connection.
_PIECE_BYTES = 10_000_000


async def _require_token(connection: ASGIConnection[Any, Any, Any, Any], _: BaseRouteHandler) -> None:
    try:
        caller = await connection.scope["state"]["relay"].tokens.authenticate(connection.path_params["token"])
    except Unauthenticated:
        raise Unauthenticated("This server address is no longer valid, or is mistyped. Ask for a new one.") from None
    if caller.scope not in SUBMIT:
        raise Forbidden("The token in this server address cannot submit. Ask for one with the scope submit.")
    connection.scope["user"] = caller


def _server_url(request: RelayRequest) -> str:
    return f"{request.relay.public_url}/odk/{request.path_params['token']}"


def _piece_size(request: RelayRequest) -> dict[str, str]:
    # Collect counts only the files against this, so leave room for the headers of the parts.
    size = min(_PIECE_BYTES, request.relay.settings.limits.request_bytes * 9 // 10)
    return {"X-OpenRosa-Accept-Content-Length": str(size)}


@get("/formList")
async def list_forms(request: RelayRequest, formID: FromQuery[str | None] = None) -> Response[bytes]:
    blanks = await request.relay.blank_forms.all(request.caller)
    return replies.form_list([blank for blank in blanks if formID in (None, blank.form.key)], _server_url(request))


@get(f"{_VERSION}/form.xml")
async def get_xform(request: RelayRequest, form: Id, version: Id) -> Response[bytes]:
    return replies.xform(await request.relay.blank_forms.xform(request.caller, form, version))


@get(f"{_VERSION}/manifest")
async def get_manifest(request: RelayRequest, form: Id, version: Id) -> Response[bytes]:
    media = await request.relay.blank_forms.media(request.caller, form, version)
    return replies.manifest(media, f"{_server_url(request)}/forms/{form}/{version}")


@get(_VERSION + "/media/{id:str}")
async def get_medium(request: RelayRequest, form: Id, version: Id, id: FromPath[str]) -> Stream:
    medium, content = await request.relay.blank_forms.medium(request.caller, form, version, id)
    return await download(content, medium.name, medium.type, medium.size)


@head("/submission", status_code=204)
async def offer_submission(request: RelayRequest) -> Response[None]:
    return Response(None, status_code=204, headers=_piece_size(request))


@post("/submission")
async def take_submission(request: RelayRequest) -> Response[bytes]:
    request.relay.rate_limit.admit(request.caller)
    if is_multipart(request):
        async with read_parts(request) as parts:
            receipt = await submit_instance_parts(request, None, parts)
    else:
        relay, caller, device_id = request.relay, request.caller, request.query_params.get("deviceID")
        async with (
            buffered_body(request, "answers_bytes", "The XML instance") as xml,
            relay.rate_limit.slot(caller, xml.size),
        ):
            receipt = await relay.field_intake.submit_instance(caller, None, xml.read(), device_id=device_id)
    text = "This was received before." if receipt.result == "known" else "Received. Thank you."
    body = replies.message(text, "submit_success")
    return Response(body, status_code=201, media_type=replies.MEDIA_TYPE, headers=_piece_size(request))


def openrosa_routes() -> list[Router]:
    routes = [list_forms, get_xform, get_manifest, get_medium, offer_submission, take_submission]
    return [Router("/odk/{token:str}", route_handlers=routes, guards=[_require_token])]
