"""API routes that publish, read and remove forms."""

from collections.abc import Sequence
from typing import Any

from litestar import Response, delete, get, patch, post
from litestar.params import FromQuery
from litestar.response import Stream
from litestar.types import ControllerRouterHandler
from msgspec import Struct

from formrelay.app.forms.next_version import Changes
from formrelay.app.forms.offers import on_phones
from formrelay.app.forms.publishing import FormVersion
from formrelay.base import exact_json
from formrelay.base.clock import iso, optional_iso
from formrelay.base.exact_json import expect_object, optional_text
from formrelay.base.threads import run_in_thread
from formrelay.forms.definition import write_question
from formrelay.forms.label import show_label
from formrelay.forms.renames import read_renames
from formrelay.forms.uploads import Upload
from formrelay.store.engine.pages import Page, Paging
from formrelay.web.api.authentication import ANY_SCOPE
from formrelay.web.api.listing import After, Id, Limit, Listing, OptionalNumber, listing
from formrelay.web.bodies import is_multipart, read_body, read_json, read_parts
from formrelay.web.downloads import download
from formrelay.web.request import RelayRequest


class ListedForm(Struct):
    id: int
    key: str
    name: str
    version: int


class Form(ListedForm):
    label: str
    instance_name: str  # the XLSForm's formula, which gives the label where `label` is empty
    source: str  # the kind of file that it came from
    phone_version: int | None  # the version that phones are offered
    phone_problems: tuple[str, ...]  # why they are not offered this one
    missing_media: tuple[str, ...]
    expect_every: int | None  # seconds without a submission, after which a `silent` alert is raised
    last_received_at: str | None
    questions: list[dict[str, Any]]


class Version(Struct):
    version: int
    source_version: str | None
    created_at: str
    media: list[str]
    served_version: str | None  # the version string that phones know it by
    phone_problems: tuple[str, ...]
    missing_media: tuple[str, ...]


async def _reply(request: RelayRequest, shown: FormVersion, status: int = 200) -> Response[Form]:
    history = await request.relay.forms.versions(request.caller, str(shown.stored.id))
    form, version, served = shown.form, history[shown.version - 1], on_phones(history)
    expectation = await request.relay.silence.of_form(request.caller, str(shown.stored.id))

    def encode() -> Any:
        return exact_json.encode(
            Form(
                id=shown.stored.id,
                key=form.key,
                name=form.name,
                version=shown.version,
                label=show_label(form),
                instance_name=form.instance_name,
                source=form.source,
                phone_version=served.version if served else None,
                phone_problems=version.phone_problems,
                missing_media=version.missing_media,
                expect_every=expectation.expect_every,
                last_received_at=optional_iso(
                    None if request.caller.scope == "submit" else expectation.last_received_at
                ),
                questions=[write_question(question) for question in form.questions],
            )
        )

    return Response(await run_in_thread(encode), status_code=status, media_type="application/json")


@post("/forms")
async def publish_form(
    request: RelayRequest,
    key: FromQuery[str | None] = None,
    language: FromQuery[str | None] = None,
    renamed: FromQuery[list[str] | None] = None,
    confirm: FromQuery[bool] = False,
    dry_run: FromQuery[bool] = False,
) -> Response[Form | Changes]:
    """Publish a form. For a key that exists this answers 200, and makes a new version if anything changed.

    Each `renamed` is `old=new`. `confirm` allows dropping what is in use. `dry_run` only answers with the changes.
    """
    forms, caller, pairs = request.relay.forms, request.caller, renamed or []

    async def publish(uploads: Sequence[Upload]) -> Response[Any]:
        renames, draft = read_renames(pairs), await forms.draft(caller, uploads, key, language)
        if dry_run:
            return Response(await forms.changes(caller, draft, renames), status_code=200)
        published, new = await forms.publish(caller, draft, renames, confirm=confirm)
        return await _reply(request, published, 201 if new else 200)

    if not is_multipart(request):
        return await publish([Upload.of("", None, await read_body(request, "file_bytes", "The form file"))])
    async with read_parts(request) as parts:
        key, language = parts.text("key") or key, parts.text("language") or language
        confirm, dry_run = parts.is_on("confirm") or confirm, parts.is_on("dry_run") or dry_run
        pairs += parts.texts("renamed")
        return await publish(parts.named("file"))


@get("/forms", scopes=ANY_SCOPE)
async def list_forms(request: RelayRequest, limit: Limit = 100, after: After = None) -> Listing[ListedForm]:
    """The forms, without their questions."""
    page = await request.relay.forms.page(request.caller, Paging(limit, after))
    return listing(page, lambda form: ListedForm(form.id, form.key, form.name, form.version))


@get("/forms/{form:str}", scopes=ANY_SCOPE)
async def get_form(request: RelayRequest, version: OptionalNumber = None) -> Response[Form]:
    """A form by its SurveyID or key, with the number of each part."""
    return await _reply(request, await request.relay.forms.get(request.caller, request.path_text("form"), version))


@patch("/forms/{form:str}")
async def change_form(request: RelayRequest) -> Response[Form]:
    """Set `expect_every`, or the pattern of a form's `label`. A new label makes a version, and later files keep it."""
    name = request.path_text("form")
    members = expect_object(await read_json(request), "The change", ("label", "expect_every"))
    if "expect_every" in members:
        await request.relay.silence.expect(request.caller, name, members["expect_every"])
    if "label" not in members:
        return await _reply(request, await request.relay.forms.get(request.caller, name))
    shown, _ = await request.relay.forms.set_label(request.caller, name, optional_text(members["label"], "label") or "")
    return await _reply(request, shown)


@get("/forms/{form:str}/versions", scopes=ANY_SCOPE)
async def list_versions(request: RelayRequest, limit: Limit = 100, after: After = None) -> Listing[Version]:
    """The versions of a form."""
    later = (await request.relay.forms.versions(request.caller, request.path_text("form")))[after or 0 :]
    page = Page(later[:limit], later[limit - 1].version if len(later) > limit else None)
    return listing(
        page,
        lambda each: Version(
            each.version,
            each.source_version,
            iso(each.created_at),
            [medium.name for medium in each.media],
            each.served_version,
            each.phone_problems,
            each.missing_media,
        ),
    )


@get("/forms/{form:str}/versions/{version:int}/file")
async def download_version(request: RelayRequest, version: Id, media: FromQuery[str | None] = None) -> Stream:
    """The file that a version was published from, or its `media` file of that name."""
    return await download(
        *await request.relay.form_downloads.get(request.caller, request.path_text("form"), version, media)
    )


@delete("/forms/{form:str}")
async def remove_form(request: RelayRequest, erase: FromQuery[bool] = False) -> None:
    """Remove a form and its destinations. One that has submissions needs `erase`."""
    await request.relay.forms.remove(request.caller, request.path_text("form"), with_submissions=erase)


ROUTES: list[ControllerRouterHandler] = [
    publish_form,
    list_forms,
    get_form,
    change_form,
    list_versions,
    download_version,
    remove_form,
]
