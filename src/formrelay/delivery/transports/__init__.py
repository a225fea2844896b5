"""Carries one attempt to its receiver, by HTTP or FTP, and says how it ended.

Every connection is opened by `dialer`, which looks the name up, asks `guard`, and dials the very addresses that were
permitted. Attempts share no limit and no pool of threads, so one that hangs delays no other.
"""

import asyncio
from pathlib import Path

from formrelay.destinations.retries import Outcome
from formrelay.net.address_rule import AddressRule
from formrelay.net.dialer import Dialer
from formrelay.net.ftp import FtpTransport
from formrelay.net.http import HttpTransport
from formrelay.net.request import FtpFile, FtpRequest, HttpRequest
from formrelay.net.resolver import Resolve, SystemResolver

__all__ = ["AddressRule", "FtpFile", "FtpRequest", "HttpRequest", "Resolve", "Transports"]


class Transports:
    """Made inside the running loop."""

    def __init__(self, rule: AddressRule, ca_file: Path | None, resolve: Resolve | None = None) -> None:
        dialer = Dialer(rule, ca_file, resolve or SystemResolver().resolve)
        self._http = HttpTransport(dialer)
        self._ftp = FtpTransport(dialer)

    async def send(self, request: HttpRequest | FtpRequest) -> Outcome:
        """Raises nothing but cancellation."""
        if isinstance(request, HttpRequest):
            return await self._http.send(request)
        return await self._ftp.send(request)

    async def release(self, channel: int) -> None:
        """That queue's run has ended."""
        self._ftp.release(channel)

    async def close(self) -> None:
        """Call it once every `send` has ended."""
        self._ftp.close()
        await self._http.close()
        await asyncio.sleep(0)  # sockets are closed in the loop's next turn
