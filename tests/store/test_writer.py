import asyncio
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from formrelay.base.errors import Conflict
from formrelay.store.engine import writer
from formrelay.store.engine.database import NO_OWNER
from formrelay.store.queries import owners


def add_owner(email, tx):
    return owners.add(tx, email, 0).email


def refuse(tx):
    add_owner("refused@example.org", tx)
    raise Conflict("No.")


async def emails(database):
    return [owner.email for owner in await database.read(owners.everyone)]


async def test_changes_that_wait_together_share_a_commit_and_a_bad_one_fails_alone(store, monkeypatch):
    database, begun, committed = store.database, [], []
    begin = database.backend.begin_write
    monkeypatch.setattr(database.backend, "begin_write", lambda *given: begun.append(begin(*given)))
    database.listeners.append(committed.append)
    first, last = partial(add_owner, "a@example.org"), partial(add_owner, "b@example.org")
    changes = [first, refuse, first, last]  # the repeat breaks a constraint, which on PostgreSQL spoils a transaction
    results = await asyncio.gather(*(database.write(NO_OWNER, each) for each in changes), return_exceptions=True)
    assert [type(result) for result in results[:2]] == [str, Conflict]
    assert "unique" in str(results[2]).lower()
    assert await emails(database) == ["a@example.org", "b@example.org"]
    assert (len(begun), len(committed)) == (1, 2)


async def test_a_change_is_made_even_if_its_caller_is_cancelled(store):
    caller = asyncio.create_task(store.database.write(NO_OWNER, partial(add_owner, "a@example.org")))
    await asyncio.sleep(0)
    caller.cancel()
    await store.database.write(NO_OWNER, partial(add_owner, "b@example.org"))
    assert await emails(store.database) == ["a@example.org", "b@example.org"]


@pytest.mark.only_on("sqlite")
async def test_a_short_lock_is_waited_out_without_blocking_reads(store, storage):
    with closing(sqlite3.connect(storage.data_dir / "formrelay.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        writing = asyncio.create_task(store.database.write(NO_OWNER, partial(add_owner, "a@example.org")))
        assert await store.database.read(owners.everyone, slow=True) == []
        assert not writing.done()
    assert await writing == "a@example.org"


@pytest.mark.only_on("sqlite")
async def test_a_locked_database_gives_503_and_recovers_by_itself(server, api, receiver, storage, monkeypatch):
    monkeypatch.setattr(writer, "_LOCK_TIMEOUT_SECONDS", 0.05)
    await api.add_destination(receiver.url)
    await server.until_idle()
    with closing(sqlite3.connect(storage.data_dir / "formrelay.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        refused = await api.send("POST", "/api/forms/visits/submissions", {"key": "a", "answers": {}})
        assert (refused.status, (await api.send("GET", "/health")).status) == (503, 503)
        assert "another program has locked the database" in refused.detail
    assert (await api.send("GET", "/health")).status == 200
    await api.submit("b")
    await server.until_idle()
    assert receiver.summaries() == [("created", "b", 1)]
