"""Runs the command line in the test's own process, which saves starting Python for each command."""

import asyncio
import json
import os

from typer.testing import CliRunner

from formrelay.cli import app
from tests.support.process import Finished


def run(*arguments, stdin=None, **variables):
    cleared = {name: None for name in os.environ if name.startswith("FORMRELAY_")}
    environment = cleared | {"FORMRELAY_TRACEBACK": "1"} | variables
    result = CliRunner().invoke(app, list(map(str, arguments)), stdin, environment, catch_exceptions=False)
    return Finished(result.exit_code, result.stdout_bytes.decode(), result.stderr_bytes.decode())


def failure(finished, status=1):
    """The one line that a command failed with."""
    assert (finished.status, finished.out) == (status, ""), finished
    (line,) = finished.err.splitlines()
    assert line.startswith("Error: ")
    return line


class OwnerAtTerminal:
    """Client commands, in a thread, so that the server in the test's event loop can answer them."""

    def __init__(self, url, token):
        self.variables = {"FORMRELAY_URL": url, "FORMRELAY_TOKEN": token}

    async def run(self, *arguments, **options):
        return await asyncio.to_thread(run, *arguments, **self.variables | options)

    async def text(self, *arguments, **options):
        finished = await self.run(*arguments, **options)
        assert finished.status == 0, finished
        return finished.out

    async def json(self, *arguments, **options):
        return json.loads(await self.text(*arguments, "--json", **options))

    async def items(self, *arguments):
        return (await self.json(*arguments))["items"]

    async def failure(self, *arguments, **options):
        return failure(await self.run(*arguments, **options))
