"""The parameter types and the paged lists that the API's routes share."""

import re
from collections.abc import Callable
from typing import Annotated, Generic, TypeVar

from litestar.params import PathParameter, QueryParameter
from litestar.types import ASGIApp, Receive, Scope, Send
from msgspec import Struct

from formrelay.store.engine.pages import Page

_Row = TypeVar("_Row")
_Item = TypeVar("_Item")
_LARGEST_NUMBER = 2**63 - 1

Id = Annotated[int, PathParameter(le=_LARGEST_NUMBER, ge=0)]
OptionalNumber = Annotated[int | None, QueryParameter(ge=0, le=_LARGEST_NUMBER)]
Limit = Annotated[int, QueryParameter(ge=1, le=1000, description="How many items a page holds.")]
After = Annotated[int | None, QueryParameter(ge=0, le=_LARGEST_NUMBER, description="The `next` of the page before.")]


class Listing(Struct, Generic[_Item]):
    items: list[_Item]
    next: str | None


def listing(page: Page[_Row], show: Callable[[_Row], _Item]) -> Listing[_Item]:
    return Listing([show(row) for row in page.items], None if page.next is None else str(page.next))


def without_empty_parameters(app: ASGIApp) -> ASGIApp:
    """Wraps an application to drop empty query parameters, as in `?state=failed&queue=`, which many clients send."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if query := scope["query_string"]:
            scope["query_string"] = b"&".join(pair for pair in query.split(b"&") if not re.fullmatch(rb"[^=]*=", pair))
        await app(scope, receive, send)

    return serve
