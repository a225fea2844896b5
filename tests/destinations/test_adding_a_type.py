"""A new type is one file: this puts `example_type.py` into a copy of the package, and uses it as an owner would."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

import formrelay as package
from tests.support.api import VISITS, Api
from tests.support.console import EMAIL, PASSWORD, Console
from tests.support.process import ServerProcess, formrelay, storage_flags


@pytest.fixture
def extended(tmp_path):
    """The variables under which a process finds the copy."""
    copy = shutil.copytree(Path(package.__file__).parent, tmp_path / "code" / "formrelay")
    shutil.copy(Path(__file__).with_name("example_type.py"), copy / "destinations" / "types")
    return {"PYTHONPATH": str(copy.parent)}


async def test_a_type_in_one_file_works_in_the_api_the_command_line_and_the_console(storage, extended):
    lines = asyncio.Queue()

    async def receive(reader, writer):
        lines.put_nowait((await reader.readline()).decode().strip())
        writer.write(b"ok\n")
        writer.close()

    async def cli(*arguments):
        finished = await formrelay(*arguments, FORMRELAY_URL=server.url, FORMRELAY_TOKEN=api.token, **extended)
        assert finished.status == 0, finished
        return finished.out

    owner = json.loads((await formrelay("owner", "add", EMAIL, "--json", *storage_flags(storage))).out)
    async with (
        await asyncio.start_server(receive, "127.0.0.1", 0) as receiver,
        ServerProcess(storage, **extended) as server,
        Console(server) as console,
    ):
        url, api = (
            f"line://127.0.0.1:{receiver.sockets[0].getsockname()[1]}",
            Api(console.session, server, owner["token"]),
        )
        await api.publish(VISITS)

        refused = await api.send("POST", "/api/forms/visits/destinations", {"url": url})
        assert 'needs "passcode"' in refused.detail
        added = await api.add_destination(url, greeting="api", passcode="code-1")
        assert (added["type"], added["greeting"], added["letters"], added["passcode"]) == ("line", "api", "small", None)
        assert (
            "letters"
            in (await api.get("/api/openapi.json"))["components"]["schemas"]["DestinationFields"]["properties"]
        )
        assert (await api.post("/api/destinations/1/test"))["delivered"]
        assert await lines.get() == "api created 0 code-1"
        assert "api created 0 ••••" in (await api.get("/api/destinations/1/preview"))["body"]
        await api.patch("/api/destinations/1", {"passcode": None, "letters": None})

        await cli("destination", "add", "visits", url, "--greeting=cli", "--letters=capital", "--passcode=code-2")
        assert "cli CREATED 0 ••••" in await cli("destination", "preview", 2)
        await cli("destination", "test", 2)
        assert await lines.get() == "cli CREATED 0 code-2"

        await console.post("/welcome/" + owner["signin_url"].rpartition("/")[2], {"password": PASSWORD})
        previewed = await console.submit(
            await console.get("/forms/1/destinations/new"), "destination", url=url, preview="yes"
        )
        assert "hello created 0 ••••" in previewed.text and "Data format" not in previewed.text
        await console.submit(previewed, "destination", greeting="console", passcode="code-3")
        assert "Saved." in (await console.submit(await console.get("/destinations/3/edit"), "destination")).text
        assert "The test was delivered." in (await console.post("/destinations/3/test")).text
        assert await lines.get() == "console created 0 code-3"

        await api.submit(note="hello")
        assert [await lines.get() for _ in range(3)] == [
            "api created 1 code-1",
            "cli CREATED 1 code-2",
            "console created 1 code-3",
        ]
