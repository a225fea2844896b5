import random
import socket
import time
from dataclasses import replace

import msgspec
import pytest

from formrelay.base.errors import NotFound, SetupError, Unavailable
from formrelay.base.settings import StorageSettings
from formrelay.forms.uploads import Upload
from formrelay.store.opening import open_files, open_store
from tests.support.s3 import SECRET
from tests.support.server import Server
from tests.support.stored import content_of, file_ids, photo, photo_of


@pytest.fixture(params=["folder", "bucket"])
def place(request, tmp_path):
    return str(tmp_path / "shared") if request.param == "folder" else request.getfixturevalue("bucket") + "/a/prefix"


@pytest.fixture
def files(place):
    return open_files(StorageSettings(files=place))


@pytest.mark.parametrize("size", [0, 1, 11 * 1024 * 1024])
async def test_a_file_comes_back_as_it_was_from_memory_or_from_disk(files, tmp_path, size):
    content = random.Random(size).randbytes(size)
    (tmp_path / "upload").write_bytes(content)
    uploads = [Upload.of("a", None, content), Upload("b", None, size, "", tmp_path / "upload")]
    await files.put(uploads)
    assert [await content_of(files, upload.id) == content for upload in uploads] == [True, True]
    assert all([len(chunk) <= 5 * 1024 * 1024 async for chunk in files.read(uploads[0].id)])


async def test_a_removed_file_is_not_found_and_can_be_removed_again(files):
    gone, kept = Upload.of("a", None, b"a"), Upload.of("b", None, b"b")
    await files.put([gone, kept])
    for _ in range(2):
        await files.remove([gone.id])
    with pytest.raises(NotFound):
        await content_of(files, gone.id)
    assert await file_ids(files) == {kept.id}


async def test_only_uploads_are_listed_and_only_those_that_are_old_enough(files):
    upload = Upload.of("a", None, b"a")
    await files.put([upload, msgspec.structs.replace(upload, id="ab-somebody-elses.txt")])
    await files.set_marker("mark", present=True)
    assert await file_ids(files) == {upload.id}
    assert await file_ids(files, before=time.time() - 60) == set()


async def test_a_photo_is_stored_served_and_erased(storage, place):
    async with Server(replace(storage, files=place)) as server:
        api = await server.new_owner("owner@example.org")
        await api.publish()
        submission = await api.submit(photo=photo(b"picture"))
        assert await photo_of(api, submission) == b"picture"
        await api.delete(f"/api/submissions/{submission['id']}")
        assert await file_ids(server.service.store.files) == set()


async def test_another_installations_store_is_refused(new_storage, place):
    async with open_store(replace(new_storage(), files=place), serving=True):
        pass
    with pytest.raises(SetupError, match=r"holds the files of another installation.*--files"):
        async with open_store(replace(new_storage(), files=place), serving=True):
            pass


async def test_a_server_refuses_to_start_without_the_store_that_holds_its_files(server, api, place):
    await api.submit(photo=photo(b"picture"))
    await server.stop()
    with pytest.raises(SetupError, match=r"not this installation's file store.*copy them all"):
        await server.start(storage=replace(server.settings.storage, files=place))


async def test_a_folder_that_was_moved_whole_is_still_the_store(server, api, storage, tmp_path):
    submission = await api.submit(photo=photo(b"picture"))
    await server.stop()
    (storage.data_dir / "files").rename(tmp_path / "moved")
    await server.start(storage=replace(storage, files=str(tmp_path / "moved")))
    assert await photo_of(api, submission) == b"picture"


@pytest.mark.parametrize(
    ("suffix", "secret", "reason"), [("", "wrong", "SignatureDoesNotMatch"), ("-missing", SECRET, "NoSuchBucket")]
)
async def test_a_bucket_that_cannot_be_used_stops_the_start_with_the_reason(
    bucket, tmp_path, monkeypatch, suffix, secret, reason
):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
    with pytest.raises(SetupError, match=f"Cannot use {bucket}{suffix}: {reason}. Check"):
        async with open_store(StorageSettings(tmp_path / "data", files=bucket + suffix), serving=True):
            pass


async def test_a_bucket_that_is_away_is_unavailable_and_its_address_is_not_given_away(bucket, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        files = open_files(StorageSettings(files=bucket))
        for use in (files.put([Upload.of("a", None, b"a")]), content_of(files, "0" * 32), files.remove(["0" * 32])):
            with pytest.raises(Unavailable, match=r"^Files cannot be \w+ now: their store is away. Try again later.$"):
                await use
