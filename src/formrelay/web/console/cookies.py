"""The console's cookies. No script can read them, and no other site's form sends them."""

from typing import Any

from litestar import Response

from formrelay.base.clock import SECOND
from formrelay.web.request import RelayRequest


def _is_secure(request: RelayRequest) -> bool:
    return request.scope["scheme"] == "https"


def _full_name(request: RelayRequest, name: str) -> str:
    # The prefix keeps a neighbouring subdomain from planting a cookie of its own.
    return f"{'__Host-' if _is_secure(request) else ''}formrelay-{name}"


def read_cookie(request: RelayRequest, name: str) -> str:
    return request.cookies.get(_full_name(request, name), "")


def set_cookie(request: RelayRequest, reply: Response[Any], name: str, value: str, lifetime: int) -> None:
    # Lax, not strict: a link in an alert's email must find its reader signed in.
    reply.set_cookie(
        _full_name(request, name),
        value,
        max_age=lifetime // SECOND,
        secure=_is_secure(request),
        httponly=True,
        samesite="lax",
    )


def clear_cookie(request: RelayRequest, reply: Response[Any], name: str) -> None:
    set_cookie(request, reply, name, "", 0)
