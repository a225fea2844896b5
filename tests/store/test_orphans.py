import asyncio
import os
import time

import pytest

from formrelay.base.clock import HOUR, SECOND
from formrelay.forms.uploads import Upload
from tests.support.server import Server
from tests.support.stored import file_ids, photo, photo_of


async def test_maintenance_removes_old_files_that_nothing_names_and_no_others(server, api, storage):
    store = server.service.store
    submission = await api.submit(photo=photo(b"picture"))
    named = await file_ids(store.files)
    old, young = Upload.of("old", None, b"o"), Upload.of("young", None, b"y")
    await store.files.put([old])
    (store.scratch / "left-behind").touch()
    for path in [*(storage.data_dir / "files").rglob("*"), store.scratch / "left-behind"]:
        os.utime(path, (time.time() - 7200,) * 2)
    await store.files.put([young])  # its change may be about to commit
    await server.advance(HOUR)
    assert await file_ids(store.files) == named | {young.id}
    assert list(store.scratch.iterdir()) == []
    await server.restart()
    assert await photo_of(api, submission) == b"picture"


async def test_a_start_removes_all_that_a_crash_left_however_new(server, api):
    store = server.service.store
    submission = await api.submit(photo=photo(b"picture"))
    named = await file_ids(store.files)
    await server.stop()
    await store.files.put([Upload.of("orphan", None, b"o")])
    (store.scratch / "answers").touch()
    (store.scratch / "report").mkdir()
    (store.scratch / "report" / "0.jpg").touch()
    await server.start()
    assert (await file_ids(store.files), list(store.scratch.iterdir())) == (named, [])
    assert await photo_of(api, submission) == b"picture"


@pytest.mark.only_on("postgres")
async def test_a_node_that_starts_during_an_upload_to_another_causes_no_loss(server, api, storage, monkeypatch):
    store, stored, resume = server.service.store, asyncio.Event(), asyncio.Event()
    put = store.files.put

    async def put_and_wait(uploads):
        await put(uploads)
        stored.set()
        await resume.wait()

    monkeypatch.setattr(store.files, "put", put_and_wait)
    document = {"answers": {"photo": photo(b"picture")}}
    sending = asyncio.create_task(api.send("POST", "/api/forms/visits/submissions", document))
    await stored.wait()
    (store.scratch / "in-use").touch()
    async with Server(storage):
        resume.set()
        assert (await sending).status == 503
    assert (store.scratch / "in-use").exists()
    assert await api.items("/api/forms/visits/submissions") == []
    assert await photo_of(api, await api.post("/api/forms/visits/submissions", document)) == b"picture"


async def test_a_file_that_is_erased_during_a_backup_goes_once_that_has_ended(server, api):
    store = server.service.store
    submission = await api.submit(photo=photo(b"picture"))
    with store.database.backend.backing_up():
        await api.delete(f"/api/submissions/{submission['id']}")
        await server.advance(10 * SECOND)
        assert len(await file_ids(store.files)) == 1
    await server.advance(10 * SECOND)
    assert await file_ids(store.files) == set()
