"""The listening socket, and uvicorn on it."""

import asyncio
import errno
import socket
from contextlib import AbstractContextManager
from typing import Any

import uvicorn

from formrelay.errors import SetupError
from formrelay.settings import Settings


class WebServer(AbstractContextManager["WebServer"]):
    """Binds at once, so that a port in use is reported before anything else starts."""

    def __init__(self, settings: Settings) -> None:
        self._socket = _bind(settings.host, settings.port)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.url = f"http://{host}:{self._socket.getsockname()[1]}"
        self.public_url = (settings.public_url or self.url).rstrip("/")

    async def start(self, app: Any) -> None:
        config = uvicorn.Config(
            app, lifespan="off", ws="none", log_config=None, access_log=False, proxy_headers=False, server_header=False
        )
        config.load()
        self._server = uvicorn.Server(config)
        self._server.lifespan = config.lifespan_class(config)
        await self._server.startup([self._socket])
        self._ticking = asyncio.create_task(self._server.main_loop())

    async def stop(self, grace_seconds: float) -> None:
        self._ticking.cancel()
        self._server.config.timeout_graceful_shutdown = round(grace_seconds)
        await self._server.shutdown([self._socket])

    def __exit__(self, *exception: object) -> None:
        self._socket.close()


def _bind(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise SetupError(f"Port {port} on {host} is in use. Stop what uses it, or choose another --port.") from None
        raise SetupError(f"Cannot listen on {host}, port {port}: {error}. Check --host and --port.") from None
