import os
from pathlib import Path

import pytest

from formrelay.forms.uploads import Upload
from formrelay.store.files.file_store import CHUNK_BYTES, FolderStore


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="open files are listed only on Linux")
async def test_a_reader_that_stops_half_way_holds_no_file_open(tmp_path):
    store, upload = FolderStore(tmp_path), Upload.of("a.bin", None, os.urandom(2 * CHUNK_BYTES + 1))
    await store.put([upload])
    reading = store.read(upload.id)
    first = await anext(reading)
    assert [link for link in Path("/proc/self/fd").iterdir() if link.resolve().name == upload.id] == []
    assert first + b"".join([chunk async for chunk in reading]) == upload.content
