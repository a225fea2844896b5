"""Console pages that add, show and control sources."""

from typing import Any

from litestar import get, post

from formrelay.app.sources.configuration import MOST_PROBLEMS, ShownSource
from formrelay.base.errors import BadContent, Conflict, NotFound, TooLarge
from formrelay.base.exact_json import Number, expect_one_of
from formrelay.base.intervals import read_interval, write_interval
from formrelay.base.plurals import counted
from formrelay.sources.interface import Tool
from formrelay.sources.registry import TOOLS, tool_at
from formrelay.web.api.listing import Id
from formrelay.web.console.pages import Html, ask_first, paging_of, redirect, refused, render
from formrelay.web.console.posted import Fields, fields_of
from formrelay.web.request import RelayRequest

_REFUSALS = (BadContent, Conflict, NotFound, TooLarge)
_TEXTS = ("url", "form", "every", "language", "files", "delete")


def _typed(fields: Fields) -> dict[str, str]:
    """What was typed, to show again. No secret is."""
    plain = [f"{tool.name}-{each.name}" for tool in TOOLS.values() for each in tool.credentials if not each.is_secret]
    return {name: fields.text(name) for name in (*_TEXTS, *plain)}


def _document(fields: Fields, tool: Tool) -> dict[str, Any]:
    every = fields.text("every")
    auth = {each.name: text for each in tool.credentials if (text := fields.exact(f"{tool.name}-{each.name}"))}
    return {
        "url": fields.text("url"),
        "every": Number(read_interval(every, "Pull every")) if every else None,
        "language": fields.text("language") or None,
        "files": bool(fields.text("files")),
        "delete": bool(fields.text("delete")),
    } | ({"auth": auth} if auth else {})


async def _new_page(request: RelayRequest, typed: dict[str, str]) -> dict[str, Any]:
    names = await request.relay.overview.form_names(request.caller)
    return {"typed": typed, "tools": list(TOOLS.values()), "form_names": names, "shown": None}


@get("/sources")
async def sources(request: RelayRequest) -> Html:
    page = await request.relay.sources.page(request.caller, paging_of(request, newest_first=False))
    return render(request, "sources.html", page=page)


@get("/sources/new")
async def new(request: RelayRequest) -> Html:
    typed = {"every": "1m", "files": "yes", "form": request.query_params.get("form", "")}
    return render(request, "source_settings.html", **await _new_page(request, typed))


@post("/sources/new")
async def add(request: RelayRequest) -> Html:
    fields = fields_of(request)
    try:
        tool = tool_at(fields.text("url"))
        document = _document(fields, tool) | {"type": tool.name, "form": fields.text("form") or None}
        added = await request.relay.sources.add(request.caller, document)
    except _REFUSALS as error:
        return refused(request, error, "source_settings.html", **await _new_page(request, _typed(fields)))
    return redirect(request, f"/sources/{added.source.id}", "The form is published, and its first round has begun.")


@get("/sources/{id:int}")
async def source(request: RelayRequest, id: Id) -> Html:
    shown = await request.relay.sources.get(request.caller, id)
    counted_form = await request.relay.overview.form(request.caller, str(shown.source.form_id))
    return render(request, "source.html", shown=shown, counted_form=counted_form, most_problems=MOST_PROBLEMS)


@get("/sources/{id:int}/edit")
async def edit(request: RelayRequest, id: Id) -> Html:
    shown = await request.relay.sources.get(request.caller, id)
    settings = shown.source.settings
    typed = {"url": settings.url, "every": settings.every and write_interval(settings.every)}
    switches = {"language": settings.language, "files": settings.files, "delete": settings.delete}
    return render(request, "source_settings.html", shown=shown, tools=[shown.tool], typed=typed | switches)


@post("/sources/{id:int}/edit")
async def change(request: RelayRequest, id: Id) -> Html:
    shown, fields = await request.relay.sources.get(request.caller, id), fields_of(request)
    try:
        await request.relay.sources.change(request.caller, id, _document(fields, shown.tool))
    except _REFUSALS as error:
        return refused(request, error, "source_settings.html", shown=shown, tools=[shown.tool], typed=_typed(fields))
    return redirect(request, f"/sources/{id}", "The settings are saved.")


@post("/sources/{id:int}")
async def act(request: RelayRequest, id: Id) -> Html:
    relay, caller, path = request.relay, request.caller, f"/sources/{id}"
    shown = await relay.sources.get(caller, id)
    match expect_one_of(fields_of(request).text("do"), "do", ("pull", "pause", "resume", "delete-gone", "remove")):
        case "pull":
            await relay.sources.pull(caller, id, {})
            return redirect(request, path, "A full round is asked for.")
        case "delete-gone":
            return await _delete_gone(request, shown)
        case "remove":
            consequence = "Nothing more is pulled, and the credentials are erased. The form and its submissions stay."
            if asking := ask_first(request, "Remove this source?", consequence, button="Remove the source", back=path):
                return asking
            await relay.sources.remove(caller, id)
            return redirect(request, "/sources", "The source is removed.")
        case action:
            await relay.sources.change(caller, id, {"paused": action == "pause"})
            return redirect(request, path, f"The source is {action}d.")


async def _delete_gone(request: RelayRequest, shown: ShownSource) -> Html:
    path, title = f"/sources/{shown.source.id}", shown.tool.title
    if not shown.gone:
        return redirect(request, path, f"No record is gone from {title}, so nothing was deleted.")
    question = f"Delete what is gone from {title}? That is {counted(shown.gone, 'submission')} now."
    consequence = "Their answers and files are erased here, and destinations are told to delete their copies."
    if asking := ask_first(request, question, consequence, button="Delete them here", back=path):
        return asking
    await request.relay.sources.pull(request.caller, shown.source.id, {"delete": True})
    return redirect(request, path, f"The next round deletes each of them, once {title} confirms that it is gone.")


ROUTES = [sources, new, add, source, edit, change, act]
