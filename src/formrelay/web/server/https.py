"""Which requests came over HTTPS, who sent them, and what those get that did not."""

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
# A program would follow a redirect in silence, and go on sending its secret in the clear first. A link is a secret too.
_REFUSED = ("api", "odk", "metrics", "links")
_SECRET_IN_PATH = ("odk", "links")
_KEPT_IN_URL = "/?%:@!$&'()*+,;=[]"
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Proxies:
    """Those whose X-Forwarded-* headers are believed."""

    def __init__(self, rules: tuple[str, ...]) -> None:
        self._networks: list[ipaddress.IPv4Network | ipaddress.IPv6Network] = []
        for rule in rules:
            try:
                networks = ("127.0.0.1", "::1") if rule == "localhost" else (rule.strip(),)
                self._networks += [ipaddress.ip_network(each, strict=False) for each in networks]
            except ValueError:
                raise SetupError(
                    f"--trusted-proxy {quoted(rule)} is no address or network. Write it like 127.0.0.1 or 10.0.0.0/24."
                ) from None

    def apply(self, scope: Any) -> None:
        """Put the scheme and the client that a trusted proxy reports in place of its own."""
        if not (self._networks and scope["client"] and self._trusts(_address(scope["client"][0]))):
            return
        if schemes := _listed(scope, b"x-forwarded-proto"):
            scope["scheme"] = "https" if schemes[-1].lower() == "https" else "http"
        # Each proxy appends its peer. What stands before the first stranger is that stranger's own word.
        for entry in reversed(_listed(scope, b"x-forwarded-for")):
            if address := _address(entry):
                scope["client"] = (str(address), 0)
            if not self._trusts(address):
                break

    def _trusts(self, address: _Address | None) -> bool:
        return address is not None and any(address in network for network in self._networks)


def _listed(scope: Any, header: bytes) -> list[str]:
    values = (value.decode("latin-1") for name, value in scope["headers"] if name == header)
    return [entry.strip() for value in values for entry in value.split(",")]


def _address(text: str) -> _Address | None:
    """Some proxies add the port."""
    for host in (text, text.rpartition(":")[0]):
        with suppress(ValueError):
            address = ipaddress.ip_address(host.strip("[]"))
            return getattr(address, "ipv4_mapped", None) or address
    return None


def behind_https(app: ASGIApp, settings: Settings, public_url: str, proxies: Proxies) -> ASGIApp:
    wants_https = public_url.startswith("https:")
    # Then it listens on loopback, where a request that no proxy has touched never crossed a network.
    local_only = not (settings.tls_cert or settings.trusted_proxy)
    advised = False  # once only, as any stranger can send these headers

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        nonlocal advised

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
            if not advised and _may_have_been_https(scope):  # all that a browser shows is "too many redirects"
                advised = True
                log.warning("A request forwarded by %s counts as plain HTTP. %s", peer and peer[0], _PROXY_ADVICE)
            await _point_to_https(scope, send, public_url)

    return guarded


def _is_forwarded(scope: Scope) -> bool:
    return any(name.startswith((b"x-forwarded-", b"forwarded")) for name, _ in scope["headers"])


def _may_have_been_https(scope: Scope) -> bool:
    return _is_forwarded(scope) and _listed(scope, b"x-forwarded-proto") != ["http"]


async def _point_to_https(scope: Scope, send: Send, public_url: str) -> None:
    area = scope["path"].lstrip("/").partition("/")[0]
    address = f"{public_url}/{quote(scope['raw_path'].lstrip(b'/'), _KEPT_IN_URL)}"
    if area not in _REFUSED:
        query = "?" + quote(scope["query_string"], _KEPT_IN_URL) if scope["query_string"] else ""
        await _reply(send, 308, {"location": address + query}, b"")
        return
    detail = (
        f"Plain HTTP is refused. Use {f'{public_url}/{area}/…' if area in _SECRET_IN_PATH else address} instead, "
        "and replace any token that was sent in the clear."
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
