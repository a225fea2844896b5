import os
import time

from formrelay.base.clock import HOUR, SECOND
from formrelay.forms.uploads import Upload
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


async def test_a_file_that_is_erased_during_a_backup_goes_once_that_has_ended(server, api):
    store = server.service.store
    submission = await api.submit(photo=photo(b"picture"))
    with store.database.backend.backing_up():
        await api.delete(f"/api/submissions/{submission['id']}")
        await server.advance(10 * SECOND)
        assert len(await file_ids(store.files)) == 1
    await server.advance(10 * SECOND)
    assert await file_ids(store.files) == set()
