"""The console's cookies. No script can read them, and no other site's form sends them."""

from typing import Any

from litestar import Response
from litestar.datastructures import Cookie

from formrelay.base.clock import SECOND
from formrelay.web.request import RelayRequest


def _is_secure(request: RelayRequest) -> bool:
    return request.scope["scheme"] == "https"


def _full_name(request: RelayRequest, name: str) -> str:
    # The prefix keeps a neighbouring subdomain from planting a cookie of its own.
    return f"{'__Host-' if _is_secure(request) else ''}formrelay-{name}"


def read_cookie(request: RelayRequest, name: str) -> str:
    return request.cookies.get(_full_name(request, name), "")


def cookie(request: RelayRequest, name: str, value: str, lifetime: int) -> Cookie:
    # Lax, not strict: a link in an alert's email must find its reader signed in.
    return Cookie(
        _full_name(request, name),
        value=value,
        max_age=lifetime // SECOND,
        secure=_is_secure(request),
        httponly=True,
        samesite="lax",
    )


def set_cookie(request: RelayRequest, reply: Response[Any], name: str, value: str, lifetime: int) -> None:
    reply.set_cookie(cookie(request, name, value, lifetime))


def clear_cookie(request: RelayRequest, reply: Response[Any], name: str) -> None:
    set_cookie(request, reply, name, "", 0)
