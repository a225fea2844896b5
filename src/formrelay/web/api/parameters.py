"""Refuses a query parameter that its route does not declare. Ignoring `?sinse=` would give a wrong result."""

from collections.abc import Callable
from functools import cache
from typing import Any, get_origin, get_type_hints

from litestar.connection import ASGIConnection
from litestar.params import QueryParameter

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.web.api.listing import Listing

_CACHE_BUSTER = "_"  # jQuery and others add it by themselves


async def refuse_unknown_parameters(connection: ASGIConnection[Any, Any, Any, Any]) -> None:
    if not connection.scope["query_string"]:
        return
    known = _declared(connection.route_handler.fn)
    for name in connection.query_params:
        if name not in known and name != _CACHE_BUSTER:
            advice = suggestion(name, known) or " It takes none."
            raise BadContent(f"This route has no query parameter {quoted(name)}.{advice}")


@cache
def _declared(route: Callable[..., Any]) -> list[str]:
    hints = get_type_hints(route, include_extras=True)
    names = [
        note.name or name
        for name, hint in hints.items()
        for note in getattr(hint, "__metadata__", ())
        if isinstance(note, QueryParameter)
    ]
    # Clients page through every list alike, also through one that always fits one page.
    paging = ["limit", "after"] if get_origin(hints["return"]) is Listing else []
    return list(dict.fromkeys(names + paging))
