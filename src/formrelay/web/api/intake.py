"""API routes that add, edit and delete submissions."""

from functools import partial
from typing import Annotated

from litestar import Response, delete, patch, post
from litestar.params import FromPath, FromQuery, QueryParameter
from litestar.types import ControllerRouterHandler
from msgspec import Struct

from formrelay.app.submissions.history import Receipt
from formrelay.app.submissions.json_body import BASE64_MEMBER, DATA_URL, JsonBody
from formrelay.base import exact_json
from formrelay.base.threads import run_in_thread
from formrelay.forms.submission import read_edit
from formrelay.forms.uploads import Upload
from formrelay.web.api.authentication import SUBMIT
from formrelay.web.bodies import buffered_body, is_multipart, json_with_files, read_parts
from formrelay.web.instances import INSTANCE_PART, submit_instance_parts
from formrelay.web.request import RelayRequest

RESULT_HEADER = "formrelay-result"

Source = Annotated[str | None, QueryParameter(name="from", description="kobo or surveyjs, for their records.")]
Device = Annotated[str | None, QueryParameter(name="deviceID", description="The phone that sends an XML instance.")]


class Stored(Struct):
    id: str
    respondent_id: int
    revision: int


def status_and_body(receipt: Receipt) -> tuple[int, Stored]:
    return 201 if receipt.result == "new" else 200, Stored(receipt.id, receipt.respondent_id, receipt.revision)


def _reply(receipt: Receipt) -> Response[Stored]:
    status, stored = status_and_body(receipt)
    return Response(stored, status_code=status, headers={RESULT_HEADER: receipt.result})


@post("/forms/{form:str}/submissions", scopes=SUBMIT)
async def submit(request: RelayRequest, source: Source = None, device: Device = None) -> Response[Stored]:
    """Store a submission and queue its deliveries. 200 if it was known, or a field tool's edit of a known one.

    The header `formrelay-result` says which: `new`, `changed` or `known`.
    """
    request.relay.rate_limit.admit(request.caller)
    return _reply(await _take(request, source and exact_json.expect_one_of(source, "from", ("kobo", "surveyjs"))))


async def _take(request: RelayRequest, source: str | None) -> Receipt:
    relay, caller, form = request.relay, request.caller, request.path_text("form")
    slot = partial(relay.rate_limit.slot, caller)
    if source == "kobo":
        async with buffered_body(request, "answers_bytes", "The record") as record, slot(record.size):
            return await relay.field_intake.submit_kobo_record(caller, form, record.read())
    if source == "surveyjs":
        key = request.headers.get("idempotency-key", "").strip() or None
        async with json_with_files(request, DATA_URL) as body, slot(len(body)):
            return await relay.field_intake.submit_surveyjs_result(caller, form, body, key)
    if request.content_type[0].lower() in ("application/xml", "text/xml"):
        async with buffered_body(request, "answers_bytes", "The XML instance") as xml, slot(xml.size):
            return await relay.field_intake.submit_instance(caller, form, xml.read())
    if not is_multipart(request):
        async with json_with_files(request, BASE64_MEMBER) as body, slot(len(body)):
            return await relay.intake.submit(caller, form, body)
    async with read_parts(request) as parts:
        if parts.named(INSTANCE_PART):
            return await submit_instance_parts(request, form, parts)
        async with slot(parts.size):
            body = parts.as_json(parts.one("submission"))
            return await relay.intake.submit(caller, form, body, parts.other_than("submission"))


@patch("/submissions/{id:str}")
async def edit_submission(request: RelayRequest, id: FromPath[str]) -> Response[Stored]:
    """Replace the answers of the top-level questions that are named. One that changes nothing makes no revision."""

    async def edit(body: JsonBody, files: list[Upload]) -> Response[Stored]:
        document = await run_in_thread(body.decode)
        return _reply(await request.relay.editing.edit(request.caller, id, read_edit(document), files))

    if not is_multipart(request):
        async with json_with_files(request, BASE64_MEMBER) as body:
            return await edit(body, [])
    async with read_parts(request) as parts:
        return await edit(parts.as_json(parts.one("submission")), parts.other_than("submission"))


@delete("/submissions/{id:str}")
async def delete_submission(request: RelayRequest, id: FromPath[str], by: FromQuery[str | None] = None) -> None:
    """Erase a submission, and tell the destinations that have it to drop their copy."""
    await request.relay.editing.delete(request.caller, id, by)


ROUTES: list[ControllerRouterHandler] = [submit, edit_submission, delete_submission]
