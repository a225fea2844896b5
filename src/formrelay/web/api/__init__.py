"""The HTTP API. Each module holds the routes of one noun."""

from litestar import Router

from formrelay.web.api import deliveries, destinations, forms, intake, models, public, queues, submissions, tokens
from formrelay.web.api.authentication import require_token

_NOUNS = {
    "Forms": forms.ROUTES,
    "Data models": models.ROUTES,
    "Submissions": intake.ROUTES + submissions.ROUTES,
    "Destinations": destinations.ROUTES,
    "Queues and alerts": queues.ROUTES,
    "Deliveries": deliveries.ROUTES,
    "Tokens": tokens.ROUTES,
}


def api_routes() -> list[Router]:
    guarded = [
        Router(
            "/api", route_handlers=routes, guards=[require_token], tags=[noun], security=[{"bearer": []}, {"basic": []}]
        )
        for noun, routes in _NOUNS.items()
    ]
    return [*guarded, Router("/", route_handlers=public.ROUTES, tags=["Open to all"])]
