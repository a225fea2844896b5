"""What is left of a deleted submission in the bytes of the data folder."""

import asyncio
import random
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from formrelay.app.access import Caller
from formrelay.base.clock import DAY, SECOND
from formrelay.store.engine import scrubbing
from formrelay.store.opening import open_store
from tests.support.server import Server

pytestmark = pytest.mark.only_on("sqlite")


def readable(folder):
    """The numbers of the submissions of which an answer can be read in the database or its log."""
    stored = b"".join(path.read_bytes() for path in folder.glob("formrelay.db*"))
    return {int(number) for number in re.findall(rb"<private (\d+)>", stored)}


@pytest.fixture
async def kept(server, api, storage, monkeypatch):
    """Submits answers of mixed sizes and deletes most in random order. Gives the numbers of the others."""
    monkeypatch.setattr(scrubbing, "_PAGES_IN_SLICE", 16)
    chance, relay, caller = random.Random(1), server.service.relay, Caller(1)
    ids = {}
    for number in range(900):
        note = f"<private {number}>" * chance.choice([1, 3, 10, 30, 60, 400])
        ids[number] = (await relay.intake.submit(caller, "visits", b'{"answers": {"note": "%b"}}' % note.encode())).id
    for number in chance.sample(list(ids), 600):
        await relay.editing.delete(caller, ids.pop(number), None)
    assert readable(storage.data_dir) > set(ids), "SQLite left no copy, so this test shows nothing"
    return set(ids)


async def test_nothing_is_readable_after_a_stop_or_after_a_crash_and_a_start(server, storage, kept, tmp_path):
    crashed = shutil.copytree(storage.data_dir, tmp_path / "crashed")
    await server.stop()
    assert readable(storage.data_dir) == kept
    async with open_store(replace(storage, data_dir=crashed), serving=True):
        pass
    assert readable(crashed) == kept
    async with Server(storage):
        with closing(sqlite3.connect(storage.data_dir / "formrelay.db")) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


async def test_nothing_is_readable_after_a_day_in_spite_of_a_long_reader_and_new_submissions(
    server, api, storage, kept
):
    with closing(sqlite3.connect(storage.data_dir / "formrelay.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM revisions").fetchall()
        await server.advance(DAY)
    await asyncio.gather(server.advance(10 * SECOND), *(api.submit(note="new") for _ in range(20)))
    assert readable(storage.data_dir) == kept
    stored = await api.items("/api/forms/visits/submissions")
    assert len(stored) == len(kept) + 20
    for submission in stored:  # a page that the writer had cached must not bring its gap back
        await api.edit(submission, status="safe")
    assert readable(storage.data_dir) == kept
