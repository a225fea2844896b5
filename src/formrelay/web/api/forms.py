"""API routes that publish, read and remove forms."""

from typing import Any

from litestar import Response, delete, get, post
from litestar.params import FromQuery
from litestar.types import ControllerRouterHandler
from msgspec import Struct

from formrelay.app.forms.publishing import FormVersion
from formrelay.base import exact_json
from formrelay.base.clock import iso
from formrelay.base.threads import run_in_thread
from formrelay.forms.definition import write_question
from formrelay.forms.label import show_label
from formrelay.forms.uploads import Upload
from formrelay.store.engine.pages import Page, Paging
from formrelay.web.api.authentication import ANY_SCOPE
from formrelay.web.api.listing import After, Limit, Listing, OptionalNumber, listing
from formrelay.web.bodies import is_multipart, read_body, read_parts
from formrelay.web.request import RelayRequest


class ListedForm(Struct):
    id: int
    key: str
    name: str
    version: int


class Form(ListedForm):
    label: str
    source: str  # the kind of file that it came from
    questions: list[dict[str, Any]]


class Version(Struct):
    version: int
    source_version: str | None
    created_at: str
    media: list[str]


async def _reply(shown: FormVersion, status: int = 200) -> Response[Form]:
    def encode() -> Any:
        form = shown.form
        questions = [write_question(question) for question in form.questions]
        return exact_json.encode(
            Form(shown.stored.id, form.key, form.name, shown.version, show_label(form), form.source, questions)
        )

    return Response(await run_in_thread(encode), status_code=status, media_type="application/json")


@post("/forms")
async def publish_form(
    request: RelayRequest, key: FromQuery[str | None] = None, language: FromQuery[str | None] = None
) -> Response[Form]:
    """Publish a form. For a key that exists this answers 200, and makes a new version if anything changed."""
    forms, caller = request.relay.forms, request.caller
    if is_multipart(request):
        async with read_parts(request) as parts:
            key, language = parts.text("key") or key, parts.text("language") or language
            published, new = await forms.publish(caller, parts.named("file"), key, language)
    else:
        file = Upload.of("", None, await read_body(request, "file_bytes", "The form file"))
        published, new = await forms.publish(caller, [file], key, language)
    return await _reply(published, 201 if new else 200)


@get("/forms", scopes=ANY_SCOPE)
async def list_forms(request: RelayRequest, limit: Limit = 100, after: After = None) -> Listing[ListedForm]:
    """The forms, without their questions."""
    page = await request.relay.forms.page(request.caller, Paging(limit, after))
    return listing(page, lambda form: ListedForm(form.id, form.key, form.name, form.version))


@get("/forms/{form:str}", scopes=ANY_SCOPE)
async def get_form(request: RelayRequest, version: OptionalNumber = None) -> Response[Form]:
    """A form by its SurveyID or key, with the number of each part."""
    return await _reply(await request.relay.forms.get(request.caller, request.path_text("form"), version))


@get("/forms/{form:str}/versions", scopes=ANY_SCOPE)
async def list_versions(request: RelayRequest, limit: Limit = 100, after: After = None) -> Listing[Version]:
    """The versions of a form."""
    later = (await request.relay.forms.versions(request.caller, request.path_text("form")))[after or 0 :]
    page = Page(later[:limit], later[limit - 1].version if len(later) > limit else None)
    return listing(
        page,
        lambda each: Version(
            each.version, each.source_version, iso(each.created_at), [medium.name for medium in each.media]
        ),
    )


@delete("/forms/{form:str}")
async def remove_form(request: RelayRequest, erase: FromQuery[bool] = False) -> None:
    """Remove a form and its destinations. One that has submissions needs `erase`."""
    await request.relay.forms.remove(request.caller, request.path_text("form"), with_submissions=erase)


ROUTES: list[ControllerRouterHandler] = [publish_form, list_forms, get_form, list_versions, remove_form]
