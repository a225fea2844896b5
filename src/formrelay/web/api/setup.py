"""API routes that export and apply the set-up."""

from urllib.parse import unquote

from litestar import Response, get, post
from litestar.params import FromQuery
from litestar.response import Stream
from litestar.types import ControllerRouterHandler

from formrelay.app.setup.applying import Applied
from formrelay.app.setup.document import read_setup
from formrelay.base import exact_json
from formrelay.base.threads import run_in_thread
from formrelay.web.bodies import read_parts
from formrelay.web.downloads import download
from formrelay.web.request import RelayRequest


@get("/setup", media_type="application/zip")
async def export_setup(request: RelayRequest) -> Stream:
    """A zip archive of formrelay.toml, with each form's versions, media, data models and templates."""
    return await download(*await request.relay.setup_exports.archive(request.caller))


@post("/setup", status_code=200)
async def apply_setup(
    request: RelayRequest, dry_run: FromQuery[bool] = False, prune: FromQuery[bool] = False
) -> Response[Applied]:
    """Apply a set-up. The status is 207 if it stopped after some changes, and `error` then says why.

    The part `setup` is formrelay.toml as JSON, with its variables and templates filled in. Each part `file` is named by
    its path, percent-encoded.
    """
    async with read_parts(request) as parts:
        text, limits = (parts.text("setup") or "").encode(), request.relay.settings.limits
        setup = await run_in_thread(lambda: read_setup(exact_json.decode(text, limits)))
        uploads = {unquote(each.name): each for each in parts.named("file")}
        applied = await request.relay.setups.apply(request.caller, setup, uploads, dry_run=dry_run, prune=prune)
    return Response(applied, status_code=207 if applied.error else 200)


ROUTES: list[ControllerRouterHandler] = [export_setup, apply_setup]
