"""An XML instance with its files, as phones send it. The API and OpenRosa both take this."""

from msgspec.structs import replace

from formrelay.forms.uploads import Upload
from formrelay.relay.history import Receipt
from formrelay.sources.instance import INCOMPLETE
from formrelay.web.bodies import Parts
from formrelay.web.request import RelayRequest

INSTANCE_PART = "xml_submission_file"


async def submit_instance_parts(request: RelayRequest, form_name: str | None, parts: Parts) -> Receipt:
    instance = parts.one(INSTANCE_PART)
    request.relay.settings.limits.check("answers_bytes", instance.size, "The XML instance")
    async with request.relay.throttle.turn(request.caller, instance.size):
        xml = instance.read()
        return await request.relay.field_intake.submit_instance(
            request.caller,
            form_name,
            xml,
            [_as_named(field, upload, xml) for field, upload in parts.all if field not in (INSTANCE_PART, INCOMPLETE)],
            device_id=request.query_params.get("deviceID"),
            incomplete=bool(parts.named(INCOMPLETE)),
        )


def _as_named(field: str, upload: Upload, xml: bytes) -> Upload:
    """Phones give a part's field and its file the same name. Other clients may give the right one to either."""
    by_field = field != upload.name and "." in field and f">{field}<".encode() in xml
    return replace(upload, name=field) if by_field else upload
