"""`formrelay` as users run it: a process of its own."""

import asyncio
import json
import os
import re
import sys
from dataclasses import dataclass

COMMAND = (sys.executable, "-m", "formrelay")


def environment(**variables):
    return {name: value for name, value in os.environ.items() if not name.startswith("FORMRELAY_")} | variables


def storage_flags(storage):
    given = {name: value for name, value in vars(storage).items() if value is not None}
    return [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]


@dataclass
class Finished:
    status: int
    out: str
    err: str


async def formrelay(*arguments, cwd=None, **variables):
    process = await asyncio.create_subprocess_exec(
        *COMMAND,
        *map(str, arguments),
        cwd=cwd,
        env=environment(**variables),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    out, err = await process.communicate()
    return Finished(process.returncode, out.decode(), err.decode())


async def new_owner_token(storage):
    added = await formrelay("owner", "add", "owner@example.org", "--json", *storage_flags(storage))
    return json.loads(added.out)["token"]


class ServerProcess:
    """`formrelay serve` on the real clock. `wrapper` is a command to run it under, such as prlimit."""

    def __init__(self, storage, *flags, wrapper=(), **variables):
        self._command = [*wrapper, *COMMAND, "serve", *storage_flags(storage), "--allow=127.0.0.1", *map(str, flags)]
        self._variables = variables
        self.port = 0
        self.log = []

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *exception):
        await self.kill()

    async def start(self):
        """A restart listens on the same port."""
        self.process = await asyncio.create_subprocess_exec(
            *self._command, f"--port={self.port}", env=environment(**self._variables), stderr=asyncio.subprocess.PIPE
        )
        async for line in self.process.stderr:
            self.log.append(line.decode())
            if listening := re.search(r"Listening on (https?://[^\s\"]+:(\d+))", self.log[-1]):
                self.url, self.port = listening[1], int(listening[2])
                self._reading = asyncio.create_task(self._read_log())
                return
        await self.process.wait()
        raise AssertionError("The server did not start:\n" + "".join(self.log))

    async def _read_log(self):
        async for line in self.process.stderr:
            self.log.append(line.decode())

    async def kill(self):
        if self.process.returncode is None:
            self.process.kill()
        return await self.ended()

    async def ended(self):
        await self._reading
        return await self.process.wait()
