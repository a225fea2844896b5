"""The outgoing connections of one running service."""

import asyncio
from pathlib import Path

from formrelay.net.address_rule import AddressRule
from formrelay.net.dialer import Dialer
from formrelay.net.http import HttpClient
from formrelay.net.kept import KeptConnections
from formrelay.net.reading import HttpReader
from formrelay.net.resolver import Resolve, SystemResolver


class Network:
    """A dialer that obeys the address rule, and HTTP clients that use it. Make it inside the running event loop."""

    def __init__(self, rule: AddressRule, ca_file: Path | None, resolve: Resolve | None = None) -> None:
        self.dialer = Dialer(rule, ca_file, resolve or SystemResolver().resolve)
        self.http = HttpClient(self.dialer)
        self.reader = HttpReader(self.dialer)
        self.kept = KeptConnections()  # of other protocols

    async def close(self) -> None:
        """Close the kept connections. Every request must have ended."""
        self.kept.close()
        await self.http.close()
        await self.reader.close()
        await asyncio.sleep(0)  # sockets are closed in the loop's next iteration
