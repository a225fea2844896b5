"""The HTTP server: listening sockets, TLS, trusted proxies, and the limits on connections and slow clients.

It serves any ASGI application. Routes, authentication and the reading of request bodies belong elsewhere in `web`.
"""

import asyncio
import errno
import socket
from contextlib import AbstractContextManager, ExitStack
from email.utils import formatdate

from litestar.types import ASGIApp
from uvicorn import Config
from uvicorn.server import ServerState

from formrelay.base.errors import SetupError
from formrelay.base.settings import Settings
from formrelay.web.server.clients import Clients
from formrelay.web.server.connection import STALL_FACTOR, Connection
from formrelay.web.server.exposure import checked_public_url, tls_context
from formrelay.web.server.https import TrustedProxies, enforce_https

_BACKLOG = 4096


class WebServer(AbstractContextManager["WebServer"]):
    """The server checks its settings and binds when it is created, so a mistake is reported before anything starts."""

    def __init__(self, settings: Settings) -> None:
        if settings.client_timeout <= 0 or settings.limits.connections < 1:
            raise SetupError("--client-timeout and --max-connections must be at least 1.")
        self._settings = settings
        self._proxies = TrustedProxies(settings.trusted_proxy)
        tls, public_url = tls_context(settings), checked_public_url(settings)
        http_port = 80 if settings.http_port is None and tls and settings.port == 443 else settings.http_port
        with ExitStack() as sockets:
            main = sockets.enter_context(_bind(settings.host, settings.port, "--port"))
            self._listeners = [(main, tls)]
            if http_port is not None:
                self._listeners.append((sockets.enter_context(_bind(settings.host, http_port, "--http-port")), None))
            self._sockets = sockets.pop_all()
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.url = f"{'https' if tls else 'http'}://{host}:{main.getsockname()[1]}"
        self.public_url = public_url or self.url

    async def start(self, app: ASGIApp) -> None:
        settings, timeout = self._settings, self._settings.client_timeout
        config = Config(
            enforce_https(app, settings, self.public_url, self._proxies),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",  # or anybody could fill the log with warnings about malformed requests
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=timeout * STALL_FACTOR,  # a connection's own deadline comes first
        )
        self._state = ServerState()
        self._clients = Clients(lambda: Connection(config, self._state, timeout), settings.limits.connections, timeout)
        self._tasks = [asyncio.create_task(self._tick())]
        self._tasks += [asyncio.create_task(self._clients.accept(*listener)) for listener in self._listeners]

    async def _tick(self) -> None:
        while True:
            await self._clients.is_any_connected.wait()  # so that an idle server does not wake every second
            self._state.default_headers = [(b"date", formatdate(usegmt=True).encode())]
            self._clients.drop_overdue()
            await asyncio.sleep(min(1, self._settings.client_timeout / 4))

    async def stop(self, grace_seconds: float) -> None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + grace_seconds
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        self._sockets.close()
        await self._clients.close(grace_seconds)
        if requests := set(self._state.tasks):
            await asyncio.wait(requests, timeout=max(0.1, deadline - loop.time()))
            for request in requests:
                request.cancel()
            await asyncio.wait(requests)

    def __exit__(self, *exception: object) -> None:
        self._sockets.close()


def _bind(host: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if not 0 <= port <= 65535:
        raise SetupError(f"{flag} {port} is not a valid port. Choose one from 0 to 65535.")
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(f"Port {port} on {host} is in use. Stop what uses it, or choose another {flag}.") from None
        if error.errno == errno.EACCES:
            raise SetupError(
                f"This user may not listen on port {port}. Grant it CAP_NET_BIND_SERVICE, or choose another {flag}."
            ) from None
        raise SetupError(f"Cannot listen on {host}, port {port}: {error}. Check --host and {flag}.") from None
