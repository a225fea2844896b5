"""The processes that faults strike: formrelay's nodes and PostgreSQL. Each starts again on the port that it had."""

import asyncio
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.soak.errors import CannotContinue

FORMRELAY = (sys.executable, "-m", "formrelay")

_START_SECONDS = 120
_STARTS = 30
_POLL_SECONDS = 0.02


class Listener:
    """Something that listens on loopback, and that one fault at a time can strike.

    Its port stays bound while it is down. Otherwise the system could give that port to another socket.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.struck = asyncio.Lock()
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port: int = self._reserved.getsockname()[1]

    def close(self) -> None:
        self._reserved.close()


class Server(Listener, ABC):
    """A process, which is ready once it has logged `ready`."""

    ready = ""

    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(name)
        self.log = folder / f"{name.replace(' ', '-')}.log"
        self.process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    async def start(self) -> None: ...

    async def _run(self, *command: object, **options: Any) -> None:
        with self.log.open("ab") as output, self.log.open("rb") as written:
            written.seek(0, os.SEEK_END)
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *map(str, command)],  # so it ends even if the soak is killed
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )
            logged, deadline = b"", asyncio.get_running_loop().time() + _START_SECONDS
            while self.ready.encode() not in (logged := logged + written.read()):
                if self.process.poll() is not None or asyncio.get_running_loop().time() > deadline:
                    await self.stop(signal.SIGKILL)
                    raise CannotContinue(f"{self.name} did not start:\n{logged[-2000:].decode(errors='replace')}")
                await asyncio.sleep(_POLL_SECONDS)

    def send_signal(self, number: int) -> None:
        assert self.process
        self.process.send_signal(number)

    async def stop(self, number: int) -> None:
        assert self.process
        self.send_signal(number)
        while self.process.poll() is None:
            await asyncio.sleep(_POLL_SECONDS)

    def check_alive(self) -> None:
        if self.process and not self.struck.locked() and self.process.poll() is not None:
            raise CannotContinue(f"{self.name} ended by itself, with status {self.process.returncode}.")

    def close(self, number: int = signal.SIGKILL) -> None:
        if self.process:
            self.send_signal(number)
            self.process.wait()
        super().close()


class Postgres(Server):
    """It syncs nothing to disk, which matters only in a power cut."""

    ready = "ready to accept connections"

    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(name, folder)
        self._folder = self.log.with_suffix("")
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self._password = secrets.token_hex(16)
        self.url = f"postgresql://soak:{self._password}@127.0.0.1:{self.port}/postgres"

    async def create(self) -> None:
        self._folder.mkdir(mode=0o700)
        (self._folder / "password").write_text(self._password)
        if self._user:
            shutil.chown(self._folder, self._user)
        flags = "-D data -U soak -A password --pwfile=password -E UTF8 --no-locale --no-sync"
        await output_of(_postgres_program("initdb"), *flags.split(), cwd=self._folder, user=self._user)
        await self.start()

    async def start(self) -> None:
        flags = ("-D", "data", "-F", "-h", "127.0.0.1", "-p", self.port, "-k", "", "-N", 300)
        await self._run(_postgres_program("postgres"), *flags, cwd=self._folder, user=self._user)

    def close(self, number: int = signal.SIGQUIT) -> None:
        super().close(number)


class Node(Server):
    ready = "Listening on"

    def __init__(self, name: str, folder: Path, program: Sequence[str], store: Postgres | None) -> None:
        super().__init__(name, folder)
        self._program = program
        self._store = store
        self.storage = [f"--data-dir={self.log.with_suffix('')}"]
        if store:
            self.storage += [f"--database={store.url}", f"--files={folder / 'files'}", f"--key-file={folder / 'key'}"]
        self.public_port = self.port  # links are in payloads, so all nodes must make the same ones

    async def start(self) -> None:
        """A node refuses to start while its store is down. It is then started again, as a service manager would."""
        flags = (f"--port={self.port}", f"--public-url=http://127.0.0.1:{self.public_port}", "--allow=127.0.0.1")
        for starts_left in reversed(range(_STARTS)):
            store = self._store and self._store.process
            try:
                await self._run(*self._program, "serve", *flags, *self.storage)
                return
            except CannotContinue:
                if not (starts_left and self._store and (self._store.struck.locked() or self._store.process != store)):
                    raise


def _postgres_program(name: str) -> Path | str:
    if found := max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None) or shutil.which(name):
        return found
    raise CannotContinue(f"{name} is not installed. Install Debian's package postgresql.")


async def output_of(*command: Any, **options: Any) -> str:
    done = await asyncio.to_thread(
        subprocess.run, command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    if done.returncode:
        raise CannotContinue(f"{Path(command[0]).name} failed: {done.stderr}")
    return str(done.stdout)
