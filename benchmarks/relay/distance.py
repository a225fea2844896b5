"""A proxy that makes a server on loopback seem to be on another machine. Run as a program, it takes two ports."""

import socket
import sys
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from benchmarks.relay.processes import free_port, started

DELAY_SECONDS = 0.001


@asynccontextmanager
async def at_a_distance(url: str, folder: Path) -> AsyncIterator[str]:
    """The same URL with a port at which each round trip takes at least `DELAY_SECONDS` longer."""
    port, own = url.rpartition(":")[2].partition("/")[0], free_port()
    async with started(sys.executable, "-m", __name__, own, port, log=folder / "proxy.log", ready="Listening"):
        yield url.replace(f":{port}/", f":{own}/")


def _carry(source: socket.socket, sink: socket.socket, delay: float) -> None:
    """Threads do this, since an event loop's timers are too coarse."""
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):
        while data := source.recv(1 << 20):
            if delay:
                time.sleep(delay)
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def _serve(own: int, target: int) -> None:
    with socket.create_server(("127.0.0.1", own)) as listener:
        print("Listening", flush=True)
        while True:
            client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", target))
            for direction in ((client, server, DELAY_SECONDS), (server, client, 0)):
                threading.Thread(target=_carry, args=direction, daemon=True).start()


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
