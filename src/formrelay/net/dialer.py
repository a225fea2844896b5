"""The one place where a connection is opened. It dials only addresses that the rule has seen, and never a name."""

import socket
import ssl
from collections.abc import Sequence
from pathlib import Path

from aiohappyeyeballs import AddrInfoType, start_connection

from formrelay.base.errors import SetupError
from formrelay.net.address_rule import AddressRule
from formrelay.net.addresses import Address, literal_address, plain_host
from formrelay.net.outcomes import AttemptFailed
from formrelay.net.resolver import Resolve

# Longer than any attempt, whose own timeout is the one that counts.
HANDSHAKE_SECONDS = 3600

_NEXT_ADDRESS_SECONDS = 0.25


class Dialer:
    def __init__(self, rule: AddressRule, ca_file: Path | None, resolve: Resolve) -> None:
        self._rule = rule
        self._resolve = resolve
        self.tls = ssl.create_default_context()
        if ca_file is not None:
            try:
                self.tls.load_verify_locations(ca_file)
            except OSError as error:
                cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
                raise SetupError(f"The CA file {ca_file} cannot be used: {cause}. Give a PEM file.") from None

    async def dial(self, scheme: str, host: str, port: int) -> socket.socket:
        plain = plain_host(host)
        if address := literal_address(plain):
            addresses = [address]
        else:
            self._rule.check_name(scheme, plain, port)
            addresses = await self._look_up(host.lower())
        return await _connect(self._rule.permitted(scheme, plain, port, addresses), port)

    async def dial_data(self, host: str, address: Address, port: int) -> socket.socket:
        """An FTP data connection, to the `address` of a control connection that `dial` opened for `host`."""
        self._rule.check_data_port(plain_host(host), address, port)
        return await _connect([address], port)

    async def _look_up(self, name: str) -> list[Address]:
        try:
            answers = await self._resolve(name)
        except OSError:
            answers = []
        if addresses := [address for answer in answers if (address := literal_address(answer))]:
            return addresses
        raise AttemptFailed(f"The name {name} could not be resolved in DNS. Check its spelling.")


def certificate_name(host: str) -> str:
    """What the certificate of a host must be made out to."""
    plain = plain_host(host)
    return str(literal_address(plain) or plain)


async def _connect(addresses: Sequence[Address], port: int) -> socket.socket:
    candidates: list[AddrInfoType] = [
        (
            socket.AF_INET if one.version == 4 else socket.AF_INET6,
            socket.SOCK_STREAM,
            socket.IPPROTO_TCP,
            "",
            (str(one), port),
        )
        for one in addresses
    ]
    try:
        return await start_connection(candidates, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
    except OSError as error:
        if error.errno and not isinstance(error, TimeoutError):
            raise
        raise AttemptFailed(f"The connection failed: none of the host's addresses answers on port {port}.") from None
