"""The JSON API below /api. Each module holds the routes of one resource.

A route's docstring is its text in the OpenAPI description. A route reads the request, calls `app` and shapes the reply;
rules and queries do not belong here.
"""

import asyncio
from functools import cache
from typing import Any

from litestar import Router, get
from litestar.connection import ASGIConnection

from formrelay.web.api import (
    activity,
    batches,
    deliveries,
    destinations,
    forms,
    intake,
    members,
    models,
    public,
    queues,
    setup,
    sources,
    submissions,
    tokens,
)
from formrelay.web.api.authentication import require_token
from formrelay.web.api.description import describe_api
from formrelay.web.api.listing import without_empty_parameters
from formrelay.web.api.parameters import refuse_unknown_parameters

_NOUNS = {
    "Forms": forms.ROUTES,
    "Data models": models.ROUTES,
    "Submissions": intake.ROUTES + batches.ROUTES + submissions.ROUTES,
    "Sources": sources.ROUTES,
    "Destinations": destinations.ROUTES,
    "Queues and alerts": queues.ROUTES,
    "Deliveries": deliveries.ROUTES,
    "Set-up": setup.ROUTES,
    "Tokens": tokens.ROUTES,
    "Members and activity": members.ROUTES + activity.ROUTES,
}


@cache
def _description() -> dict[str, Any]:
    return describe_api(api_routes())


@get("/api/openapi.json")
async def openapi() -> dict[str, Any]:
    """The OpenAPI description of this API."""
    return await asyncio.to_thread(_description)


async def _admit(connection: ASGIConnection[Any, Any, Any, Any]) -> None:
    await require_token(connection)
    await refuse_unknown_parameters(connection)


def api_routes() -> list[Router]:
    guarded = [
        Router(
            "/api",
            route_handlers=routes,
            before_request=_admit,  # not a guard: Litestar copies the whole route for each call of one
            middleware=[without_empty_parameters],
            tags=[noun],
            security=[{"bearer": []}, {"basic": []}],
        )
        for noun, routes in _NOUNS.items()
    ]
    unguarded = Router(
        "/",
        route_handlers=[*public.ROUTES, openapi],
        before_request=refuse_unknown_parameters,
        middleware=[without_empty_parameters],
        tags=["Open to all"],
    )
    # Monitors add parameters of their own, and must not report a server as down for that.
    return [*guarded, unguarded, Router("/", route_handlers=[public.health], tags=["Open to all"])]
