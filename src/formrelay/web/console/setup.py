"""Console pages that export and apply the set-up."""

from litestar import get, post
from litestar.response import Stream

from formrelay.app.setup.folder import read_archive
from formrelay.base.errors import BadContent, Conflict, TooLarge
from formrelay.base.threads import run_in_thread
from formrelay.web.console.pages import Html, refused, render
from formrelay.web.console.posted import chosen_files, posted_parts
from formrelay.web.console.wording import without_flags
from formrelay.web.downloads import download
from formrelay.web.request import RelayRequest


@get("/setup")
async def export_setup(request: RelayRequest) -> Stream:
    return await download(*await request.relay.setup_exports.archive(request.caller))


@get("/setup/apply")
async def apply_page(request: RelayRequest) -> Html:
    return render(request, "setup_apply.html")


@post("/setup/apply", uploads=True)
async def apply_setup(request: RelayRequest) -> Html:
    try:
        async with posted_parts(request) as parts:
            if len(files := chosen_files(parts, "file")) != 1:
                raise BadContent("Choose the set-up's zip archive.")
            variables, limits = _read_variables(parts.text("variables") or ""), request.relay.settings.limits
            dry_run, prune = parts.is_on("dry_run"), parts.is_on("prune")
            setup, uploads = await run_in_thread(lambda: read_archive(files[0].read(), variables, limits))
        applied = await request.relay.setups.apply(request.caller, setup, uploads, dry_run=dry_run, prune=prune)
    except (BadContent, Conflict, TooLarge) as error:
        return refused(request, error, "setup_apply.html")
    return render(request, "setup_applied.html", applied=applied, dry_run=dry_run, words=without_flags)


def _read_variables(text: str) -> dict[str, str]:
    """Only typed variables are read. The server's environment holds the operator's secrets."""
    lines = [line.partition("=") for line in text.split("\n") if line.strip()]
    if not all(sign for _, sign, _ in lines):
        raise BadContent("Write each variable on one line, as NAME=value.")
    return {name.strip(): value.strip() for name, _, value in lines}


ROUTES = [export_setup, apply_page, apply_setup]
