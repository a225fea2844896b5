"""Failures as RFC 9457 problem details."""

import logging
from http import HTTPStatus
from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException
from msgspec import Struct

from formrelay.base import errors

log = logging.getLogger(__name__)

_STATUSES: dict[type[Exception], int] = {
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.BadContent: 422,
    errors.TooOften: 429,
    errors.Unavailable: 503,
}
_HEADERS = {
    401: {"WWW-Authenticate": 'Basic realm="formrelay", Bearer'},
    429: {"Retry-After": "60"},
    503: {"Retry-After": "5"},
}


class Problem(Struct):
    type: str
    title: str
    status: int
    detail: str


def describe(request: Request[Any, Any, Any], error: Exception) -> Problem:
    """Gives the status and the message for any exception.

    An unexpected one is logged, and its details are not shown.
    """
    if kind := next((each for each in type(error).__mro__ if each in _STATUSES), None):
        status, detail = _STATUSES[kind], str(error)
    elif isinstance(error, ValidationException):
        places = error.extra if isinstance(error.extra, list) else []
        status, detail = 422, " ".join(f"{each.get('key')}: {each.get('message')}." for each in places) or error.detail
    elif isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
        if status in (404, 405):
            detail = f"There is no such {'address' if status == 404 else 'method here'}. /api/openapi.json lists them."
    else:
        log.error("%s %s failed", request.method, request.scope.get("path_template"), exc_info=error)
        status, detail = 500, "Something went wrong in formrelay. Its log has the details."
    return Problem("about:blank", HTTPStatus(status).phrase, status, detail)


def problem_reply(request: Request[Any, Any, Any], error: Exception) -> Response[Problem]:
    problem = describe(request, error)
    headers = _HEADERS.get(problem.status)
    return Response(problem, status_code=problem.status, media_type="application/problem+json", headers=headers)
