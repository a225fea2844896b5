"""The JSON API below /api. Each module holds the routes of one resource.

A route's docstring is its text in the OpenAPI description. A route reads the request, calls `app` and shapes the reply;
rules and queries do not belong here.
"""

from functools import cache
from typing import Any

from litestar import Router, get

from formrelay.web.api import (
    batches,
    deliveries,
    destinations,
    forms,
    intake,
    models,
    public,
    queues,
    submissions,
    tokens,
)
from formrelay.web.api.authentication import require_token
from formrelay.web.api.description import describe_api
from formrelay.web.api.listing import without_empty_parameters

_NOUNS = {
    "Forms": forms.ROUTES,
    "Data models": models.ROUTES,
    "Submissions": intake.ROUTES + batches.ROUTES + submissions.ROUTES,
    "Destinations": destinations.ROUTES,
    "Queues and alerts": queues.ROUTES,
    "Deliveries": deliveries.ROUTES,
    "Tokens": tokens.ROUTES,
}


@cache
def _description() -> dict[str, Any]:
    return describe_api(api_routes())


@get("/api/openapi.json", sync_to_thread=True)
def openapi() -> dict[str, Any]:
    """The OpenAPI description of this API."""
    return _description()


def api_routes() -> list[Router]:
    guarded = [
        Router(
            "/api",
            route_handlers=routes,
            before_request=require_token,  # not a guard: Litestar copies the whole route for each call of one
            middleware=[without_empty_parameters],
            tags=[noun],
            security=[{"bearer": []}, {"basic": []}],
        )
        for noun, routes in _NOUNS.items()
    ]
    return [*guarded, Router("/", route_handlers=[*public.ROUTES, openapi], tags=["Open to all"])]
