import asyncio
import itertools
import json
import stat
from contextlib import AsyncExitStack
from dataclasses import replace
from zipfile import ZipFile

import pytest
from standardwebhooks import Webhook

from formrelay.app.accounts.owners import Owners
from formrelay.base.clock import Clock
from formrelay.base.errors import SetupError, Unavailable
from formrelay.store.backup import Summary, back_up, restore
from formrelay.store.files.file_store import FolderStore
from formrelay.store.migrations import format_version
from formrelay.store.opening import open_files, open_keyless, open_store
from formrelay.store.queries import owners
from tests.support.postgres import query
from tests.support.server import Server
from tests.support.stored import file_ids, photo, photo_of

on_sqlite = pytest.mark.only_on("sqlite")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups" / "backup.zip"


@pytest.fixture
async def submission(api, storage, path):
    """One with a photo, and a backup of it at `path`."""
    submitted = await api.submit("a\x00", photo=photo(b"picture"))
    await back_up(storage, path)
    return submitted


async def churn(api, name, kept, going):
    """Submits photos, and deletes every other one at once."""
    for number in itertools.count():
        key = f"{name}-{number}"
        submitted = await api.submit(key, photo=photo(key.encode()))
        if number % 2:
            await api.delete(f"/api/submissions/{submitted['id']}")
        else:
            kept.append(key)
        if number == 5:
            await going.wait()
        if going.broken:
            return


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
async def test_a_backup_under_load_restores_whole_with_files_and_secrets(
    server, api, receiver, storage, new_storage, path, target
):
    destination = await api.add_destination(receiver.url, auth={"bearer": "open-sesame"})
    await api.post(f"/api/queues/{destination['queue']}/pause")
    kept, going = [], asyncio.Barrier(5)
    async with asyncio.TaskGroup() as load:
        for name in "abcd":
            load.create_task(churn(api, name, kept, going))
        await going.wait()
        acknowledged = set(kept)
        summary = await asyncio.to_thread(asyncio.run, back_up(storage, path))
        await going.abort()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    restored = new_storage(target)
    assert await restore(restored, path) == summary
    async with Server(restored) as successor:
        api = successor.api(api.token)
        stored = await api.items("/api/forms/visits/submissions")
        assert {each["key"] for each in stored} >= acknowledged
        assert (summary.submissions, summary.files, summary.missing_files) == (len(stored), len(stored), 0)
        assert [await photo_of(api, each) for each in stored] == [each["key"].encode() for each in stored]
        await api.post(f"/api/queues/{destination['queue']}/resume")
        await successor.until_idle()
    assert [key for event, key, _ in receiver.summaries() if event == "created"] == [each["key"] for each in stored]
    for request in receiver.requests:
        Webhook(destination["secret"]).verify(request.body, dict(request.headers))
        assert request.headers["Authorization"] == "Bearer open-sesame"


async def test_a_file_that_is_erased_after_the_rows_were_copied_is_in_the_backup(
    api, submission, storage, path, monkeypatch
):
    read = FolderStore.read

    async def erase_first(self, file_id):
        await api.delete(f"/api/submissions/{submission['id']}")
        async for chunk in read(self, file_id):
            yield chunk

    monkeypatch.setattr(FolderStore, "read", erase_first)
    assert await back_up(storage, path) == Summary(1, 1, 1, 0, files=1, missing_files=0)


async def test_numbers_continue_a_million_past_the_last_that_was_issued(api, storage, new_storage, path):
    await api.publish(key="removed")
    await api.delete("/api/forms/removed")
    await api.submit()
    await back_up(storage, path)
    await restore(restored := new_storage(), path)
    async with Server(restored) as successor:
        api = successor.api(api.token)
        assert (await api.publish(key="new"))["id"] == 1_000_003
        assert (await api.submit())["respondent_id"] == 1_000_002
        assert (await api.add_destination("http://127.0.0.1:9/"))["id"] == 1_000_001


@on_sqlite
async def test_files_move_into_a_bucket_and_out_again(api, submission, new_storage, bucket, path):
    in_bucket, in_folder = replace(new_storage("postgres"), files=bucket), new_storage()
    await restore(in_bucket, path)
    with pytest.raises(SetupError, match="not this installation's file store"):
        await back_up(replace(in_bucket, files=None), path)
    await back_up(in_bucket, path)
    await restore(in_folder, path)
    for restored in (in_bucket, in_folder):
        async with Server(restored) as successor:
            assert await photo_of(successor.api(api.token), submission) == b"picture"


async def test_no_backup_is_made_of_a_place_that_holds_no_installation(storage, path):
    with pytest.raises(SetupError, match="holds no formrelay installation"):
        await back_up(storage, path)
    assert not storage.data_dir.exists()
    async with open_store(storage):  # as any command with a mistyped --data-dir does
        pass
    with pytest.raises(SetupError, match="holds no formrelay installation"):
        await back_up(storage, path)
    assert list(path.parent.iterdir()) == []


@on_sqlite
async def test_a_backup_that_fails_leaves_the_one_before_it(submission, storage, path, monkeypatch):
    async def fail(self, file_id):
        yield b"half"
        raise Unavailable("Away.")

    before = path.read_bytes()
    monkeypatch.setattr(FolderStore, "read", fail)
    with pytest.raises(Unavailable):
        await back_up(storage, path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


@on_sqlite
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("formrelay.db", "is not a formrelay backup"),
        ("files", "is not a formrelay backup"),
        ("no/b.zip", "Cannot write"),
    ],
)
async def test_a_backup_overwrites_nothing_but_a_backup(api, storage, name, message):
    with pytest.raises(SetupError, match=message):
        await back_up(storage, storage.data_dir / name)


@on_sqlite
async def test_a_file_that_was_lost_earlier_is_counted_and_does_not_prevent_a_backup(server, submission, storage, path):
    files = server.service.store.files
    await files.remove(await file_ids(files))
    assert await back_up(storage, path) == Summary(1, 1, 1, 0, files=0, missing_files=1)


@on_sqlite
async def test_a_cut_or_damaged_backup_is_refused_and_leaves_nothing(submission, new_storage, path):
    whole, target = path.read_bytes(), new_storage()
    with ZipFile(path) as archive:
        # Each entry's second byte: its header has 30 bytes, its name, and 20 for sizes.
        places = [each.header_offset + 51 + len(each.filename) for each in archive.infolist() if each.file_size]
    cut = [whole[:length] for length in (0, 10, len(whole) // 2, len(whole) - 30)]
    damaged = [whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :] for place in places]
    for content in [*cut, *damaged, b"a,b\n1,2\n"]:
        path.write_bytes(content)
        with pytest.raises(SetupError, match="damaged, cut short or not a formrelay backup"):
            await restore(target, path)
        assert not target.data_dir.exists()


@on_sqlite
async def test_a_backup_names_its_format_and_a_later_one_is_refused(submission, new_storage, path):
    with ZipFile(path) as archive:
        assert json.loads(archive.read("manifest.json"))["format"] == format_version()
    with ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", '{"format": "999", "unheard_of": []}')
    with pytest.raises(SetupError, match=r"format version 999.*Install a newer one"):
        await restore(new_storage(), path)


async def test_a_store_with_owners_is_not_restored_into(server, submission, storage, path):
    await server.stop()
    with pytest.raises(SetupError, match="not empty"):
        await restore(storage, path)


async def test_an_empty_store_that_has_been_served_is_restored_into_once_its_server_stops(
    api, submission, new_storage, path
):
    async with Server(target := new_storage()) as successor:
        with pytest.raises(SetupError, match="Stop it, restore"):
            await restore(target, path)
        await successor.stop()
        await restore(target, path)
        await successor.start()
        assert await photo_of(successor.api(api.token), submission) == b"picture"


@pytest.mark.only_on("postgres")
async def test_an_empty_database_that_has_been_served_is_restored_into_from_a_new_folder(
    api, submission, new_storage, path, tmp_path
):
    async with open_store(target := new_storage(), serving=True):
        pass
    await restore(target := replace(target, data_dir=tmp_path / "new"), path)
    async with Server(target) as successor:
        assert await photo_of(successor.api(api.token), submission) == b"picture"


@pytest.mark.only_on("postgres")
async def test_a_node_that_starts_during_a_restore_stops_it(submission, new_storage, path, monkeypatch):
    target, put = new_storage(), FolderStore.put
    async with AsyncExitStack() as nodes:

        async def start_node(self, uploads):
            await nodes.enter_async_context(open_store(target, serving=True))
            await put(self, uploads)

        with monkeypatch.context() as patch, pytest.raises(SetupError, match="Stop it, restore"):
            patch.setattr(FolderStore, "put", start_node)
            await restore(target, path)
    assert (await restore(target, path)).submissions == 1


async def test_an_installation_that_has_never_been_served_is_backed_up(storage, path):
    async with open_keyless(storage) as store:
        await Owners(store, Clock()).add("owner@example.org")
    assert (await back_up(storage, path)).owners == 1


@on_sqlite
async def test_a_restore_takes_neither_the_key_nor_the_files_of_another_installation(
    submission, storage, new_storage, path
):
    async with open_store(other := new_storage()):
        key = (other.data_dir / "key").read_bytes()
    with pytest.raises(SetupError, match="another installation's key"):
        await restore(replace(new_storage(), key_file=other.data_dir / "key"), path)
    assert (other.data_dir / "key").read_bytes() == key
    with pytest.raises(SetupError, match="files of another installation"):
        await restore(replace(new_storage("postgres"), data_dir=storage.data_dir), path)


async def test_a_restore_that_fails_leaves_an_empty_store_and_can_be_repeated(
    api, storage, new_storage, path, monkeypatch
):
    submitted = [await api.submit(photo=photo(content)) for content in (b"first", b"second")]
    await back_up(storage, path)
    target, put = new_storage(), FolderStore.put

    async def fill_up(self, uploads):
        if await file_ids(self):
            raise Unavailable("Full.")
        await put(self, uploads)

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(FolderStore, "put", fill_up)
        await restore(target, path)
    assert await file_ids(open_files(target)) == set()
    async with open_store(target) as store:
        assert await store.database.read(owners.everyone) == []
    await restore(target, path)
    async with Server(target) as successor:
        assert await photo_of(successor.api(api.token), submitted[1]) == b"second"


@pytest.mark.only_on("postgres")
async def test_a_node_that_died_long_ago_does_not_prevent_a_restore(submission, new_storage, path):
    target = new_storage()
    query(target.database, "INSERT INTO nodes VALUES ('lease', 'process', 0)")
    assert (await restore(target, path)).submissions == 1
