"""The /metrics route, which Prometheus reads."""

from litestar import Response, Router, get

from formrelay.web.api.authentication import presented_token
from formrelay.web.request import RelayRequest


@get("/metrics")
async def metrics(request: RelayRequest) -> Response[bytes]:
    monitoring = request.relay.monitoring
    monitoring.check_enabled()
    return Response(await monitoring.metrics(presented_token(request)), media_type="text/plain; version=0.0.4")


def metrics_routes() -> list[Router]:
    return [Router("/", route_handlers=[metrics])]
