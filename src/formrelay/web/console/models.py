"""Console pages that list, load and remove data models."""

from contextlib import suppress
from pathlib import PureWindowsPath

from litestar import get, post

from formrelay.app.forms.data_models import WouldEmptyModel
from formrelay.base.errors import BadContent, Conflict, NotFound, TooLarge, quoted
from formrelay.base.plurals import counted
from formrelay.forms.uploads import Upload
from formrelay.store.queries.models import DataModel
from formrelay.web.bodies import is_multipart
from formrelay.web.console.held_uploads import held_uploads, hold
from formrelay.web.console.pages import Html, ask_first, paging_of, redirect, refused, render
from formrelay.web.console.posted import Fields, chosen_files, fields_of, posted_parts
from formrelay.web.request import RelayRequest

_FIELDS = ("key", "id_column", "name_pattern", "encoding")


@get("/models")
async def models(request: RelayRequest) -> Html:
    return render(request, "models.html", page=await request.relay.models.page(request.caller, paging_of(request)))


async def _replaced(request: RelayRequest) -> DataModel | None:
    key = request.query_params.get("replace")
    return await request.relay.models.get(request.caller, key) if key else None


@get("/models/load")
async def load_page(request: RelayRequest) -> Html:
    return render(request, "model_load.html", replaced=await _replaced(request), typed={})


async def _free_key(request: RelayRequest, key: str) -> str:
    with suppress(NotFound):
        await request.relay.models.get(request.caller, key)
        raise Conflict(
            f"There is a data model {quoted(key)} already. Choose another key, or “Replace rows” on that one."
        )
    return key


@post("/models/load", uploads=True)
async def load(request: RelayRequest) -> Html:
    replaced, typed = await _replaced(request), {}
    try:
        if replaced and not is_multipart(request):
            typed = {name: fields_of(request).text(name) or None for name in _FIELDS}
            async with held_uploads(request) as files:
                return await _load(request, replaced.key, files[0], typed, confirm=True)
        async with posted_parts(request) as parts:
            typed = {name: parts.text(name) for name in _FIELDS}
            if len(files := chosen_files(parts, "file")) != 1:
                raise BadContent("Choose the table's file.")
            wanted = typed["key"] or PureWindowsPath(files[0].name).stem
            key = replaced.key if replaced else await _free_key(request, wanted)
            return await _load(request, key, files[0], typed, confirm=False)
    except (BadContent, Conflict, TooLarge) as error:
        return refused(request, error, "model_load.html", replaced=replaced, typed=typed)


async def _load(request: RelayRequest, key: str, file: Upload, typed: dict[str, str | None], *, confirm: bool) -> Html:
    options = typed["id_column"], typed["name_pattern"], typed["encoding"]
    try:
        model = await request.relay.models.load(request.caller, key, file, *options, confirm=confirm)
    except WouldEmptyModel as error:
        given = [(name, value) for name, value in typed.items() if value]
        request.state["fields"] = Fields([*given, ("held", await hold(request, [file]))])
        asking = ask_first(request, f"Empty “{key}”?", error.consequence, button="Empty it", back="/models")
        assert asking  # these fields hold no confirmation
        return asking
    return redirect(request, "/models", f"Loaded {counted(model.rows, 'row')} into {quoted(model.key)}.")


@post("/models/remove")
async def remove(request: RelayRequest) -> Html:
    model = await request.relay.models.removable(request.caller, fields_of(request).exact("key"))
    consequence = f"This erases its {counted(model.rows, 'row')}. Submissions keep what they looked up."
    if asking := ask_first(request, f"Remove “{model.key}”?", consequence, button="Remove it", back="/models"):
        return asking
    await request.relay.models.remove(request.caller, model.key)
    return redirect(request, "/models", "The data model is removed.")


ROUTES = [models, load_page, load, remove]
