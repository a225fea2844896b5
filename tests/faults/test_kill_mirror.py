"""The real server process, killed in the middle of uploads to a mirror."""

import asyncio
import random
import re
from contextlib import AsyncExitStack, suppress
from functools import partial

import aiohttp
import pytest

from tests.destinations.files.conftest import BY_VILLAGE, HOMES, picture
from tests.support.api import Api
from tests.support.file_servers import KINDS, file_server, revision_in
from tests.support.process import ServerProcess, new_owner_token

PHOTO_BYTES = 400_000
VILLAGES = ("Kisumu", "Siaya", "Busia")


class Valve(AsyncExitStack):
    """Passes connections on to a port, FTP's data connections too, until `allowance` bytes have been sent there."""

    def __init__(self):
        super().__init__()
        self.open(None)

    def open(self, allowance):
        self.allowance, self.shut = allowance, asyncio.Event()

    async def before(self, port):
        server = await asyncio.start_server(partial(self._serve, port), "127.0.0.1", 0)
        await self.enter_async_context(server)
        return server.sockets[0].getsockname()[1]

    async def _serve(self, port, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            self._carry(reader, far_writer, self._limit), self._carry(far_reader, writer, self._reroute)
        )

    async def _carry(self, source, sink, change):
        with suppress(OSError):
            while data := await source.read(16384):
                sink.write(await change(data))
        sink.close()

    async def _limit(self, data):
        if self.allowance is not None:
            data = data[: self.allowance]
            self.allowance -= len(data)
            if not self.allowance:
                self.shut.set()
        return data

    async def _reroute(self, data):
        passive = re.match(rb"229 .*\(\|\|\|(\d+)\|\)", data)
        return b"229 (|||%d|)\r\n" % await self.before(int(passive[1])) if passive else data


@pytest.mark.parametrize("kind", KINDS)
async def test_through_kills_moves_and_deletions_a_mirror_ends_with_exactly_the_current_files(
    storage, kind, tmp_path, request
):
    token, chance, homes = await new_owner_token(storage), random.Random(5), {}

    async def change(number, **answers):
        home = homes.setdefault(number, {})
        home |= answers
        if "photo" in answers:
            answers["photo"] = picture(answers["photo"])
        if "id" in home:
            home["revision"] = (await api.edit(home, **answers))["revision"]
        else:
            home |= {"id": (await api.submit(None, "homes", **answers))["id"], "revision": 1}

    async def until_delivered():
        while await api.items("/api/deliveries", state="pending"):
            await asyncio.sleep(0.02)  # another process has no signal to await

    with file_server(kind, tmp_path, request) as remote:
        remote.add_folder("Kisumu")
        remote.put("Kisumu/theirs.txt", b"theirs")
        async with Valve() as valve, ServerProcess(storage) as server, aiohttp.ClientSession() as session:
            api = Api(session, server, token)
            await api.publish(HOMES)
            fields = remote.fields(await valve.before(remote.port))
            await api.add_destination(form="homes", **fields, mirror=True, folder=BY_VILLAGE)
            for number in range(1, 10):
                await change(number, village=VILLAGES[number % 3], household="A", photo=b"first")
            await until_delivered()

            # With one at a time, the first of these submissions is the one whose upload is cut.
            for parallel, deleted, moved, restored in ((1, 1, 2, 3), (1, 4, 3, 5), (4, 6, 7, 8)):
                await api.patch(
                    "/api/destinations/1",
                    {"parallel": parallel, "rename": deleted != 4} if kind != "s3" else {"parallel": parallel},
                )
                await api.post("/api/queues/1/pause")
                earlier = homes[restored]["photo"]
                for number in sorted((deleted, moved, restored)):
                    await change(number, household=f"B{deleted}", photo=chance.randbytes(PHOTO_BYTES))
                valve.open(PHOTO_BYTES // 2 * min(parallel, 3))
                await api.post("/api/queues/1/resume")
                await valve.shut.wait()
                await api.post("/api/queues/1/pause")
                await server.kill()
                await server.start()
                for pending in await api.items("/api/deliveries", state="pending"):  # so that no repeat tidies up
                    await api.post(f"/api/deliveries/{pending['id']}/discard")
                await api.delete(f"/api/submissions/{homes.pop(deleted)['id']}")
                await change(moved, village="Migori")
                await change(restored, household="A", photo=earlier)
                valve.open(None)
                await api.post("/api/queues/1/resume")
                await until_delivered()
            assert await api.items("/api/deliveries", state="failed") == []

        found = {path: revision_in(each) if path.endswith(".json") else each for path, each in remote.files().items()}
        folders = {f"{home['village']}/{home['household']}-{number}": home for number, home in homes.items()}
        expected = {"Kisumu/theirs.txt": b"theirs"}
        for folder, home in folders.items():
            expected |= {f"{folder}/photo.jpg": home["photo"], f"{folder}/submission.json": home["revision"]}
        assert found.keys() == expected.keys() and found == expected
        assert remote.folders() in (None, {*folders, *(home["village"] for home in homes.values())})
