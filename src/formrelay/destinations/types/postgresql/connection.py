"""Signs in to a destination's database with what its owner gave, and with nothing of this server's own.

libpq dials by itself and fills every gap from the environment and from the home folder. So it is given the address that
the address rule has permitted, and a value for every parameter.
"""

import asyncio
import os
import socket
import ssl
from collections.abc import Coroutine
from contextlib import suppress
from ipaddress import ip_address
from tempfile import NamedTemporaryFile
from typing import Any, TypeVar

from psycopg import AsyncConnection, AsyncRawCursor, pq

from formrelay.destinations.settings import PasswordSecrets
from formrelay.destinations.types.postgresql.settings import TableSettings, address_of
from formrelay.net.dialer import Dialer, certificate_name

_T = TypeVar("_T")
Connection = AsyncConnection[tuple[Any, ...]]

_NO_FILE = "/dev/null/none"  # a path that cannot exist. With an empty one, libpq looks in the home folder
_NEUTRAL = {
    **{
        option.keyword.decode(): (option.compiled or b"").decode()
        for option in pq.Conninfo.get_defaults()
        if option.keyword not in (b"service", b"servicefile")
    },
    **dict.fromkeys(("passfile", "sslcert", "sslkey", "sslcrl"), _NO_FILE),
    **dict.fromkeys(("min_protocol_version", "max_protocol_version"), "3.0"),
    **dict.fromkeys(("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"), None),
    **dict.fromkeys(("tcp_user_timeout", "scram_client_key", "scram_server_key"), None),
    "sslcertmode": "disable",
    "gssencmode": "disable",
    "require_auth": "password,md5,scram-sha-256,none",  # so never this server's Kerberos ticket
    "connect_timeout": "3600",  # the caller's own timeout is the one that counts
    "client_encoding": "UTF8",
    "application_name": "formrelay",
}


def ssl_mode_for(settings: TableSettings, peer: str) -> str:
    """`peer` is the address that is dialled, since any name can claim to be this machine."""
    is_local = ip_address(peer).is_loopback and not settings.ca
    return address_of(settings.url).ssl_mode or ("prefer" if is_local else "verify-full")


async def connect(dialer: Dialer, settings: TableSettings, secrets: PasswordSecrets) -> Connection:
    address = address_of(settings.url)
    with await dialer.dial("postgresql", address.host, address.port) as probe:  # finds the address that answers
        peer = probe.getpeername()[0]
    ssl_mode = ssl_mode_for(settings, peer)
    with NamedTemporaryFile("w", encoding="utf-8", suffix=".pem") as authorities:
        if verifies := ssl_mode.startswith("verify"):
            authorities.write(settings.ca or "".join(map(ssl.DER_cert_to_PEM_cert, dialer.tls.get_ca_certs(True))))
            authorities.flush()
        parameters: dict[str, Any] = _NEUTRAL | {
            "host": certificate_name(address.host),
            "hostaddr": peer,
            "port": str(address.port),
            "dbname": address.database or secrets.username,
            "user": secrets.username,
            "password": secrets.password or "",
            "sslmode": ssl_mode,
            "sslrootcert": authorities.name if verifies else _NO_FILE,
        }
        _hide_service()
        # With no prepared statements, a pooler such as PgBouncer may stand in between.
        return await AsyncConnection.connect(
            autocommit=True, prepare_threshold=None, cursor_factory=AsyncRawCursor, **parameters
        )


def _hide_service() -> None:
    """Hide PGSERVICE until this task next waits, by when libpq has read its parameters. No parameter turns it off."""
    if (service := os.environ.pop("PGSERVICE", None)) is not None:
        asyncio.get_running_loop().call_soon(os.environ.update, {"PGSERVICE": service})


async def within(seconds: float, connection: Connection, work: Coroutine[Any, Any, _T]) -> _T:
    """Do `work`, or cut the connection and raise `TimeoutError`.

    Cancelling it would not do: psycopg would then wait for the silent server to confirm that.
    """
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.wait_for(asyncio.shield(task), seconds)
    finally:
        if not task.done():
            if not connection.closed:
                with suppress(OSError), socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as same:
                    same.shutdown(socket.SHUT_RDWR)
            await asyncio.gather(task, return_exceptions=True)


async def fetch(connection: Connection, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
    return await (await connection.execute(query, parameters)).fetchall()


def quoted_name(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)
