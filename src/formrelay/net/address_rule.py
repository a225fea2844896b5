"""Where deliveries may go: public addresses on standard ports, and whatever the operator allows."""

import re
from collections.abc import Mapping, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_network
from urllib.parse import unquote, urlsplit

from yarl import URL

from formrelay.base.errors import BadContent, SetupError, quoted
from formrelay.net.addresses import LOOPBACK, Address, is_localhost, is_public, literal_address, plain_host
from formrelay.net.outcomes import AddressForbidden

_LOWEST_DATA_PORT = 1024
_MAPPED = IPv6Network("::ffff:0:0/96")
_NAME = re.compile(r"([a-z0-9_-]+\.)*[a-z0-9_-]*[a-z_-][a-z0-9_-]*")
_RULE = re.compile(
    r"""(?: \[ (?P<bracketed> [^\]]*:[^\]]* ) \] (?P<prefix> /[0-9]+ )?
          | (?P<bare> [^/]+/[0-9]+ | [^:]+ | [^/\[]*:[^/]*:[^/]* )  # a bare IPv6 address takes no port
        ) (?: : (?P<port> [0-9]{1,5} ) )?""",
    re.VERBOSE,
)

_Network = IPv4Network | IPv6Network


class AddressRule:
    def __init__(self, allow: Sequence[str], ports: Mapping[str, tuple[int, ...]]) -> None:
        """`ports` gives each scheme's standard ports, with its default first."""
        self._ports = ports
        # A port of None is any port.
        self._names: set[tuple[str, int | None]] = set()
        self._networks: list[tuple[_Network, int | None]] = []
        for rule in allow:
            try:
                target, port = _parse_rule(rule.strip())
            except ValueError:
                raise SetupError(
                    f"--allow {quoted(rule)} is not HOST[:PORT] or CIDR[:PORT]. Write it like crm.example.org, "
                    "localhost:8080, 10.0.0.0/8:443 or [fd00::1]:8443, with one --allow for each."
                ) from None
            if not isinstance(target, str):
                self._networks.append((target, port))
                continue
            self._names.add((target, port))
            if target == "localhost":
                self._networks += [(ip_network(address), port) for address in LOOPBACK]

    def check_url(self, url: str) -> None:
        """Refuse what can be seen without looking the name up."""
        try:
            parts = urlsplit(url)
            scheme, host = parts.scheme, _ascii_host(unquote(parts.hostname or ""))
            port = self._ports[scheme][0]
            port = port if parts.port is None else parts.port
            if not host or not port:
                raise ValueError
        except (ValueError, KeyError):
            raise BadContent(
                "The URL needs a known scheme, a host, and a port from 1 to 65535 if it names one. "
                "Write it like https://example.org/hook."
            ) from None
        try:
            if address := literal_address(host):
                self.permitted(scheme, host, port, [address])
            elif is_localhost(host):
                self.permitted(scheme, host, port, LOOPBACK)
            else:
                self.check_name(scheme, host, port)
        except AddressForbidden as refusal:
            raise BadContent(str(refusal)) from None

    def check_name(self, scheme: str, host: str, port: int) -> None:
        """Refuse a name on a port where no address at all would be permitted."""
        if port in self._ports[scheme] or self._allows_name(host, port):
            return
        if not any(allowed in (None, port) for _, allowed in self._networks):
            raise _refusal(_wrong_port(scheme, port, self._ports[scheme]), host, port)

    def permitted(self, scheme: str, host: str, port: int, addresses: Sequence[Address]) -> list[Address]:
        """Those of a host's addresses that may be dialled. There is at least one, or the host is refused."""
        standard = port in self._ports[scheme]
        if permitted := [one for one in addresses if self._allows(host, one, port) or (standard and is_public(one))]:
            return permitted
        if any(is_public(address) for address in addresses):
            raise _refusal(_wrong_port(scheme, port, self._ports[scheme]), host, port)
        verb = "is not" if literal_address(host) else "does not lead to"
        raise _refusal(f"{literal_address(host) or host} {verb} a public address", host, port)

    def check_data_port(self, host: str, address: Address, port: int) -> None:
        """An FTP server that is permitted picks its own data port, but not that of a system service beside it."""
        if port < _LOWEST_DATA_PORT and not self._allows(host, address, port):
            raise _refusal(f"The FTP server asked for data on port {port}, below {_LOWEST_DATA_PORT}", host, port)

    def _allows(self, host: str, address: Address, port: int) -> bool:
        return self._allows_name(host, port) or any(
            allowed in (None, port) and address in network for network, allowed in self._networks
        )

    def _allows_name(self, host: str, port: int) -> bool:
        return (host, port) in self._names or (host, None) in self._names


def _parse_rule(rule: str) -> tuple[str | _Network, int | None]:
    if not (parts := _RULE.fullmatch(rule)):
        raise ValueError
    port = int(parts["port"]) if parts["port"] else None
    if port is not None and not 0 < port < 65536:
        raise ValueError
    target = _ascii_host(parts["bare"] or parts["bracketed"] + (parts["prefix"] or ""))
    if _NAME.fullmatch(target) and not literal_address(target):
        return target, port
    network = ip_network(target, strict=False)
    if isinstance(network, IPv6Network) and network.subnet_of(_MAPPED):
        return IPv4Network((network.network_address.packed[12:], network.prefixlen - _MAPPED.prefixlen)), port
    return network, port


def _ascii_host(host: str) -> str:
    return plain_host(host if host.isascii() else URL.build(host=host).raw_host or "")


def _wrong_port(scheme: str, port: int, standard: Sequence[int]) -> str:
    return f"Deliveries by {scheme} go to port {' or '.join(map(str, sorted(standard)))}, not {port}"


def _refusal(cause: str, host: str, port: int) -> AddressForbidden:
    target = str(literal_address(host) or host)
    rule = f"[{target}]:{port}" if ":" in target else f"{target}:{port}"
    # Nothing follows the rule, so that it can be copied as it is.
    return AddressForbidden(f"{cause}. The operator can permit it with --allow {rule}")
