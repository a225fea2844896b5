"""An XML instance with its files, as phones send it. The API and OpenRosa both take this."""

from formrelay.relay.history import Receipt
from formrelay.sources.instance import INCOMPLETE
from formrelay.web.bodies import Parts
from formrelay.web.request import RelayRequest

INSTANCE_PART = "xml_submission_file"


async def submit_instance_parts(request: RelayRequest, form_name: str | None, parts: Parts) -> Receipt:
    instance = parts.one(INSTANCE_PART)
    request.relay.settings.limits.check("answers_bytes", instance.size, "The XML instance")
    return await request.relay.field_intake.submit_instance(
        request.caller,
        form_name,
        instance.read(),
        parts.other_than(INSTANCE_PART),
        device_id=request.query_params.get("deviceID"),
        incomplete=bool(parts.named(INCOMPLETE)),
    )
