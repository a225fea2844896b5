"""API routes that need no token: the health check and the payload schemas."""

from litestar import Response, get
from litestar.params import FromPath
from litestar.types import ControllerRouterHandler

from formrelay.payloads.schemas import SCHEMA_NAMES, read_schema
from formrelay.web.api.listing import Listing
from formrelay.web.request import RelayRequest


@get("/health")
async def health(request: RelayRequest) -> dict[str, str]:
    """200 once formrelay can store and deliver, else 503."""
    await request.relay.check_health()
    await request.relay.reserve.check_for_rows()
    return {"status": "ok"}


@get("/api/schemas")
async def list_schemas(request: RelayRequest) -> Listing[dict[str, str]]:
    """The XSD and the JSON Schema of each payload version."""
    return Listing(
        [{"name": name, "url": f"{request.relay.public_url}/api/schemas/{name}"} for name in SCHEMA_NAMES], None
    )


@get("/api/schemas/{name:str}")
async def get_schema(name: FromPath[str]) -> Response[bytes]:
    """One schema, such as payload-v2.xsd or payload-v2.json."""
    return Response(read_schema(name), media_type="application/xml" if name.endswith(".xsd") else "application/json")


ROUTES: list[ControllerRouterHandler] = [list_schemas, get_schema]
