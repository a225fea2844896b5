"""Finds the real scheme and client of a request, and redirects or refuses plain HTTP where HTTPS is required."""

import ipaddress
import logging
from contextlib import suppress
from typing import Any
from urllib.parse import quote
from xml.sax.saxutils import escape

import msgspec
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from formrelay.base.errors import SetupError, quoted
from formrelay.base.settings import Settings
from formrelay.web.problems import Problem

log = logging.getLogger(__name__)

_PROXY_ADVICE = "A proxy must be named with --trusted-proxy, and must set X-Forwarded-Proto."
_HSTS = (b"strict-transport-security", b"max-age=31536000")
# These paths are refused, not redirected: a program would follow the redirect, and nobody would notice that it sends
# its token or link unencrypted first.
_REFUSED = ("api", "odk", "metrics", "links")
_SECRET_IN_PATH = ("odk", "links")
_KEPT_IN_URL = "/?%:@!$&'()*+,;=[]"
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class TrustedProxies:
    """The proxies whose X-Forwarded-* headers are believed.

    uvicorn's ProxyHeadersMiddleware is not used. It ignores a list of schemes, as a chain of proxies sends, and it
    takes any text in X-Forwarded-For as the client's address, by which wrong passwords are counted.
    """

    def __init__(self, rules: tuple[str, ...]) -> None:
        self._networks: list[ipaddress.IPv4Network | ipaddress.IPv6Network] = []
        for rule in rules:
            try:
                networks = ("127.0.0.1", "::1") if rule == "localhost" else (rule.strip(),)
                self._networks += [ipaddress.ip_network(each, strict=False) for each in networks]
            except ValueError:
                raise SetupError(
                    f"--trusted-proxy {quoted(rule)} is not an address or network. "
                    "Write it like 127.0.0.1 or 10.0.0.0/24."
                ) from None

    def apply(self, scope: Any) -> None:
        """If the request came from a trusted proxy, replaces its scheme and client with what the proxy reports."""
        if not (self._networks and scope["client"] and self._trusts(_address(scope["client"][0]))):
            return
        if schemes := _header_values(scope, b"x-forwarded-proto"):
            scope["scheme"] = "https" if schemes[-1].lower() == "https" else "http"
        # Each proxy appends its peer. Entries to the left of the last untrusted address may be forged.
        for entry in reversed(_header_values(scope, b"x-forwarded-for")):
            if address := _address(entry):
                scope["client"] = (str(address), 0)
            if not self._trusts(address):
                break

    def _trusts(self, address: _Address | None) -> bool:
        return address is not None and any(address in network for network in self._networks)


def _header_values(scope: Any, header: bytes) -> list[str]:
    values = (value.decode("latin-1") for name, value in scope["headers"] if name == header)
    return [entry.strip() for value in values for entry in value.split(",")]


def _address(text: str) -> _Address | None:
    """The IP address in `text`, or None. Some proxies add a port to it."""
    for host in (text, text.rpartition(":")[0]):
        with suppress(ValueError):
            address = ipaddress.ip_address(host.strip("[]"))
            return getattr(address, "ipv4_mapped", None) or address
    return None


def enforce_https(app: ASGIApp, settings: Settings, public_url: str, proxies: TrustedProxies) -> ASGIApp:
    """Wraps `app` so that, with an https public URL, plain HTTP is redirected or refused and replies carry HSTS."""
    wants_https = public_url.startswith("https:")
    # With neither, the server listens on loopback, where a request that was not forwarded never crossed a network.
    local_only = not (settings.tls_cert or settings.trusted_proxy)
    warned = False  # the warning is logged only once, since anybody can send these headers

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        nonlocal warned

        async def send_with_hsts(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], _HSTS]
            await send(message)

        peer = scope["client"]
        proxies.apply(scope)
        if not wants_https:
            await app(scope, receive, send)
        elif scope["scheme"] == "https":
            await app(scope, receive, send_with_hsts)
        elif scope["path"] == "/health" or (local_only and not _is_forwarded(scope)):
            await app(scope, receive, send)
        else:
            if not warned and _may_have_been_https(scope):  # all that a browser shows is "too many redirects"
                warned = True
                log.warning("A request forwarded by %s counts as plain HTTP. %s", peer and peer[0], _PROXY_ADVICE)
            await _redirect_or_refuse(scope, send, public_url)

    return guarded


def _is_forwarded(scope: Scope) -> bool:
    return any(name.startswith((b"x-forwarded-", b"forwarded")) for name, _ in scope["headers"])


def _may_have_been_https(scope: Scope) -> bool:
    return _is_forwarded(scope) and _header_values(scope, b"x-forwarded-proto") != ["http"]


async def _redirect_or_refuse(scope: Scope, send: Send, public_url: str) -> None:
    area = scope["path"].lstrip("/").partition("/")[0]
    address = f"{public_url}/{quote(scope['raw_path'].lstrip(b'/'), _KEPT_IN_URL)}"
    if area not in _REFUSED:
        query = "?" + quote(scope["query_string"], _KEPT_IN_URL) if scope["query_string"] else ""
        await _reply(send, 308, {"location": address + query}, b"")
        return
    detail = (
        f"Plain HTTP is refused. Use {f'{public_url}/{area}/…' if area in _SECRET_IN_PATH else address} instead, "
        "and replace any token that was sent unencrypted."
    )
    if _may_have_been_https(scope):
        detail += f" {_PROXY_ADVICE}"
    if area == "odk":
        xml = f'<OpenRosaResponse xmlns="http://openrosa.org/http/response"><message>{escape(detail)}</message>'
        headers = {"content-type": "text/xml; charset=utf-8", "x-openrosa-version": "1.0"}
        await _reply(send, 403, headers, f"{xml}</OpenRosaResponse>".encode())
    else:
        problem = Problem("about:blank", "Forbidden", 403, detail)
        await _reply(send, 403, {"content-type": "application/problem+json"}, msgspec.json.encode(problem))


async def _reply(send: Send, status: int, headers: dict[str, str], body: bytes) -> None:
    headers |= {"content-length": str(len(body)), "cache-control": "no-store", "x-content-type-options": "nosniff"}
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": encoded})
    await send({"type": "http.response.body", "body": body, "more_body": False})
