import asyncio
import json
import shutil
from dataclasses import replace

import pytest

from formrelay.base.errors import SetupError
from formrelay.base.keys import create_key_file
from formrelay.store.opening import open_store
from tests.support.postgres import query
from tests.support.process import ServerProcess, formrelay
from tests.support.server import Server
from tests.support.stored import photo, photo_of


@pytest.fixture
def elsewhere(server, storage, tmp_path):
    """Another machine, with a copy of the key, and the shared folder under another path."""
    (tmp_path / "elsewhere").mkdir()
    shutil.copy(storage.data_dir / "key", tmp_path / "elsewhere")
    (tmp_path / "mount").symlink_to(storage.data_dir / "files")
    return replace(storage, data_dir=tmp_path / "elsewhere", files=str(tmp_path / "mount"))


async def test_a_shared_folder_may_have_another_path_on_each_node(api, elsewhere):
    submission = await api.submit(photo=photo(b"picture"))
    async with Server(elsewhere) as other:
        assert await photo_of(other.api(api.token), submission) == b"picture"


async def test_a_node_with_another_file_store_refuses_to_start(elsewhere):
    with pytest.raises(SetupError, match=r"not this installation's file store.*--files the same shared folder"):
        await Server(replace(elsewhere, files=None)).start()
    assert len(query(elsewhere.database, "SELECT * FROM nodes")) == 1


async def test_a_node_with_no_key_or_another_refuses_to_start(elsewhere):
    (elsewhere.data_dir / "key").unlink()
    with pytest.raises(SetupError, match=r"is missing.*Copy it from another node"):
        await Server(elsewhere).start()
    create_key_file(elsewhere.data_dir / "key")
    with pytest.raises(SetupError, match=r"is not the one.*Copy it from another node"):
        await Server(elsewhere).start()


async def test_owners_and_status_need_only_the_database_before_and_after_the_first_node_starts(storage, tmp_path):
    (desk := tmp_path / "desk").mkdir()

    async def operate(*arguments):
        return await formrelay(*arguments, "--json", "--database", storage.database, cwd=desk)

    token = json.loads((await operate("owner", "add", "owner@example.org")).out)["token"]
    async with Server(storage) as node:
        await node.api(token).publish()
        assert json.loads((await operate("status")).out)["items"] == []
        erasing = await operate("owner", "remove", "owner@example.org", "--erase")
        assert "not this installation's file store" in erasing.err
    assert list(desk.iterdir()) == []


@pytest.mark.parametrize("differing", ["key_file", "files"])
async def test_of_new_nodes_that_differ_and_start_together_one_starts(storage, tmp_path, differing):
    async def start(name):
        own = str(tmp_path / name) if differing == "files" else tmp_path / name
        async with open_store(replace(storage, **{differing: own}), serving=True):
            return "started"

    results = await asyncio.gather(*map(start, "abc"), return_exceptions=True)
    assert sorted(type(result).__name__ for result in results) == ["SetupError", "SetupError", "str"]


async def test_a_node_that_is_listening_outlasts_a_failed_first_read(proxied, proxy):
    proxy.lose_commit_after = b"FROM owners"  # it looks whether to say that there is no owner yet
    async with ServerProcess(proxied) as node:
        node.process.terminate()
        assert (await node.process.wait(), proxy.lost_replies) == (0, 1)
