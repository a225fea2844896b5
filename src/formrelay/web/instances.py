"""Submits an XML instance with its files from a multipart request, for both the API and OpenRosa."""

import re

from msgspec.structs import replace

from formrelay.app.submissions.history import Receipt
from formrelay.base.threads import run_in_thread
from formrelay.formats.xforms.instance import INCOMPLETE
from formrelay.web.bodies import Parts
from formrelay.web.request import RelayRequest

INSTANCE_PART = "xml_submission_file"
_TEXT = re.compile(rb">([^<>]+)<")


async def submit_instance_parts(request: RelayRequest, form_name: str | None, parts: Parts) -> Receipt:
    instance = parts.one(INSTANCE_PART)
    request.relay.settings.limits.check("answers_bytes", instance.size, "The XML instance")
    files = [(field, upload) for field, upload in parts.all if field not in (INSTANCE_PART, INCOMPLETE)]
    async with request.relay.rate_limit.slot(request.caller, parts.size):
        xml = instance.read()
        # Phones give a part's field and its file the same name. Other clients may give the right one to either.
        doubtful = {field.encode() for field, upload in files if field != upload.name and "." in field}
        named = await run_in_thread(lambda: doubtful.intersection(_TEXT.findall(xml))) if doubtful else doubtful
        return await request.relay.field_intake.submit_instance(
            request.caller,
            form_name,
            xml,
            [replace(upload, name=field) if field.encode() in named else upload for field, upload in files],
            device_id=request.query_params.get("deviceID"),
            incomplete=bool(parts.named(INCOMPLETE)),
        )
