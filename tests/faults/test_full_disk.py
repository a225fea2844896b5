"""The real server process on a small file system of its own, which the test fills."""

import asyncio
import base64
import json
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import aiohttp
import pytest

from tests.support.api import Api, multipart
from tests.support.process import ServerProcess, new_owner_token
from tests.support.receiver import Receiver

OWN_MOUNTS = ("unshare", "--map-root-user", "--mount")
SUBMIT = "/api/forms/visits/submissions"


@pytest.fixture
def small_disk(tmp_path, storage):
    """A command that mounts 8 MiB on a folder, copies the data there, and runs the rest of its arguments."""
    disk = tmp_path / "disk"
    disk.mkdir()
    try:
        subprocess.run([*OWN_MOUNTS, "mount", "-t", "tmpfs", "tmpfs", disk], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("unshare cannot mount a file system in a namespace of its own here")
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && cp -a "$1" "$0" && shift && exec "$@"'
    return disk, (*OWN_MOUNTS, "sh", "-c", script, str(disk), str(storage.data_dir))


async def test_a_full_disk_refuses_submissions_whole_and_delivery_goes_on_when_space_returns(storage, small_disk):
    disk, wrapper = small_disk
    token = await new_owner_token(storage)
    answer = asyncio.Event()

    async def when_told(request):
        await answer.wait()
        return 200

    process = ServerProcess(replace(storage, data_dir=disk / "data"), wrapper=wrapper)
    async with Receiver() as receiver, process as server, aiohttp.ClientSession() as session:
        api, seen_by_server = Api(session, server, token), Path(f"/proc/{server.process.pid}/root{disk}")
        receiver.reply = when_told
        await api.publish()
        await api.add_destination(receiver.url)
        await api.submit("under way")
        await api.submit("waiting")
        await receiver.wait_for(1)

        with suppress(OSError), (seen_by_server / "filler").open("wb", buffering=0) as filler:
            while filler.write(b"x" * 4096):
                pass
        answer.set()
        photo = {"name": "a.bin", "base64": base64.b64encode(b"x" * 50_000).decode()}
        parts = multipart(("file", "a.bin", b"x" * 500_000), submission=json.dumps({"answers": {"photo": "a.bin"}}))
        refused = [
            await api.send("POST", SUBMIT, {"key": "again", "answers": {"note": "x" * 20_000}}),
            await api.send("POST", SUBMIT, {"answers": {"photo": photo}}),
            await api.send("POST", SUBMIT, data=parts),
            await api.send("GET", "/health"),
        ]
        assert [reply.status for reply in refused] == [503] * 4
        assert "disk is full" in refused[0].detail
        assert [each["key"] for each in await api.items(SUBMIT)] == ["under way", "waiting"]
        assert [*seen_by_server.glob("data/files/??/*"), *seen_by_server.glob("data/scratch/*")] == []

        (seen_by_server / "filler").unlink()
        await receiver.wait_for(2)
        assert (await api.send("GET", "/health")).status == 200
        assert (await api.send("POST", SUBMIT, {"key": "again", "answers": {}})).status == 201
        assert [request.summary[1] for request in await receiver.wait_for(3)] == ["under way", "waiting", "again"]
    assert "Traceback" not in "".join(server.log)


async def test_a_token_that_fills_the_disk_leaves_room_to_deliver_and_delete(storage, small_disk):
    disk, wrapper = small_disk
    token = await new_owner_token(storage)
    process = ServerProcess(replace(storage, data_dir=disk / "data"), wrapper=wrapper)
    async with Receiver() as receiver, process as server, aiohttp.ClientSession() as session:
        api = Api(session, server, token)
        await api.publish()
        queue = f"/api/queues/{(await api.add_destination(receiver.url))['queue']}"
        await api.post(f"{queue}/pause")
        public, stored = await api.new_token("submit"), []
        for size in (500_000, 30_000):
            document = {"answers": {"photo": {"name": "a.bin", "base64": base64.b64encode(bytes(size)).decode()}}}
            while (reply := await public.send("POST", SUBMIT, document)).status == 201:
                stored.append(reply.json)
            assert (reply.status, "--disk-reserve-bytes" in reply.detail) == (503, True)

        await api.delete(f"/api/submissions/{stored.pop(0)['id']}")
        await api.post(f"{queue}/resume")
        await receiver.wait_for(len(stored))
        for submission in stored[:3]:
            await api.delete(f"/api/submissions/{submission['id']}")
        assert (await public.send("POST", SUBMIT, document)).status == 201
    assert "Nothing can be stored" not in "".join(server.log)
