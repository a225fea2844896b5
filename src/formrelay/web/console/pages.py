"""The console's replies: pages, redirects with a message, questions and errors."""

import base64
import hmac
import zlib
from collections.abc import Sequence
from typing import Any, cast
from urllib.parse import urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from litestar import Request, Response
from litestar.exceptions import MethodNotAllowedException, NotFoundException

from formrelay.base.clock import MINUTE, iso
from formrelay.base.errors import FormrelayError, Unauthenticated
from formrelay.base.plurals import counted
from formrelay.base.threads import run_in_thread
from formrelay.store.engine.pages import Paging
from formrelay.web.console import wording
from formrelay.web.console.assets import static
from formrelay.web.console.cookies import clear_cookie, read_cookie, set_cookie
from formrelay.web.console.page_rights import role_for
from formrelay.web.console.posted import csrf_token, fields_of, new_page, session_mac
from formrelay.web.problems import describe
from formrelay.web.request import RelayRequest

Html = Response[str]

PAGE_SIZE = 50
CSP = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_LONGEST_MESSAGE = 600  # a cookie holds 4 KB
_LONGEST_QUESTION = 3000  # a proxy may allow a reply only 4 KB of headers
_ERROR_TITLES = {
    403: "That is not allowed",
    404: "Nothing here",
    405: "Nothing here",
    409: "That cannot be done now",
    413: "That is too large",
    422: "That did not work",
    429: "Not so fast",
    503: "Try again shortly",
}

_templates = Environment(
    loader=PackageLoader("formrelay.web.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals["static"] = static
_templates.filters.update(
    number=wording.number,
    count=counted,
    so_far=wording.so_far,
    duration=wording.duration,
    from_now=wording.from_now,
    utc=wording.utc,
    outcome=wording.outcome,
    readable=wording.readable,
    iso=iso,
)


class Question(msgspec.Struct, frozen=True, array_like=True):
    """What `ask_first` asks, and what the answer posts."""

    member_id: int | None
    page: str
    address: str
    fields: list[tuple[str, str]]
    question: str
    consequence: str
    button: str
    back: str
    danger: bool


def html(text: str, status: int = 200) -> Html:
    return Response(text, status_code=status, media_type="text/html", headers={"Content-Security-Policy": CSP})


def render(request: RelayRequest, template: str, /, status: int = 200, **values: Any) -> Html:
    # A page that refreshes itself must leave the message to the page that it is meant for.
    message = "" if "x-refresh" in request.headers else _message(request)
    frame = {
        "request": request,
        "member": request.state.get("member"),
        "may": lambda address, method="GET", do="": request.caller.has_role(role_for(method, address, do)),
        "csrf_token": csrf_token(request, new_page()),
        "now": request.relay.clock.now(),
        "here": here(request),
        "with_query": lambda **changes: _with_query(request, changes),
        "message": message,
        "problem": None,
    }
    reply = html(_templates.get_template(template).render(frame | values), status)
    if message:
        clear_cookie(request, reply, "message")
    return reply


async def render_in_thread(request: RelayRequest, template: str, /, status: int = 200, **values: Any) -> Html:
    return await run_in_thread(lambda: render(request, template, status, **values))


def refused(request: RelayRequest, error: FormrelayError, template: str, /, **values: Any) -> Html:
    problem = describe(request, error)
    return render(request, template, problem.status, problem=wording.without_flags(problem.detail), **values)


def redirect(request: RelayRequest, path: str, message: str = "") -> Html:
    reply = Response("", status_code=303, media_type="text/html", headers={"Location": path})
    if message:
        request.state["message"] = message  # for a repeat of this request
        packed = base64.b32encode(message[:_LONGEST_MESSAGE].encode()).decode().replace("=", "_")
        set_cookie(request, reply, "message", f"{packed}.{session_mac(request, 'message ' + packed)}", MINUTE)
    return reply


def ask_first(
    request: RelayRequest,
    question: str,
    consequence: str,
    *,
    button: str,
    back: str,
    danger: bool = True,
    agreed: Sequence[tuple[str, str]] = (),
) -> Html | None:
    """The answer posts the same fields to the same address, and those that are `agreed` by giving it."""
    fields = fields_of(request)
    request.caller.check_role(role_for("POST", request.scope["path"], fields.text("do")))
    if fields.text("confirmed"):
        return None
    words = question, consequence, button, back, danger
    asked = Question(request.caller.member_id, new_page(), here(request), [*fields.without_token(), *agreed], *words)
    sealed = base64.urlsafe_b64encode(request.relay.actions.seal(zlib.compress(msgspec.json.encode(asked)))).decode()
    if len(sealed) > _LONGEST_QUESTION:
        return render(request, "confirm.html", asked=asked, answered=None)
    return redirect(request, f"/confirm?{urlencode({'question': sealed})}")


def error_page(connection: Request[Any, Any, Any], error: Exception) -> Html:
    request = cast(RelayRequest, connection)
    if isinstance(error, Unauthenticated):
        back = here(request) if request.method == "GET" else referring_page(request)
        return redirect(request, "/sign-in" if back == "/" else f"/sign-in?{urlencode({'next': back})}")
    problem = describe(request, error)
    title = _ERROR_TITLES.get(problem.status, "Something went wrong")
    no_route = isinstance(error, NotFoundException | MethodNotAllowedException)
    detail = "There is no page at this address. Check that it is complete and correct." if no_route else problem.detail
    return render(request, "error.html", problem.status, title=title, detail=wording.without_flags(detail))


def own_path(wanted: str, otherwise: str = "/") -> str:
    """`wanted` if it is a page of this site. Browsers read a backslash as a slash, and skip tabs and line ends."""
    is_own = wanted.startswith("/") and not wanted.startswith("//") and "\\" not in wanted
    return wanted if is_own and wanted.isascii() and wanted.isprintable() else otherwise


def as_number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 18 else None


def query_number(request: RelayRequest, name: str) -> int | None:
    return as_number(request.query_params.get(name, ""))


def paging_of(request: RelayRequest, *, newest_first: bool = True) -> Paging:
    return Paging(PAGE_SIZE, query_number(request, "after"), newest_first)


def _message(request: RelayRequest) -> str:
    packed, _, mac = read_cookie(request, "message").partition(".")
    if not packed or not hmac.compare_digest(mac.encode(), session_mac(request, "message " + packed).encode()):
        return ""
    try:
        return base64.b32decode(packed.replace("_", "=")).decode()
    except ValueError:
        return ""


def here(request: RelayRequest) -> str:
    return _with_query(request, {})


def _with_query(request: RelayRequest, changes: dict[str, Any]) -> str:
    """This page's address with some parameters changed. None takes one away."""
    kept = [(name, value) for name, value in request.query_params.multi_items() if name not in changes]
    query = urlencode(kept + [(name, value) for name, value in changes.items() if value is not None])
    return request.scope["raw_path"].decode("latin-1").partition("?")[0] + (f"?{query}" if query else "")


def referring_page(request: RelayRequest) -> str:
    return own_path("/" + "".join(request.headers.get("referer", "").split("/", 3)[3:]))
