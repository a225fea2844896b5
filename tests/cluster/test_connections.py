import asyncio
import socket
import weakref
from dataclasses import replace

import pytest

from formrelay.base.errors import SetupError, Unavailable
from formrelay.store.engine.database import NO_OWNER
from formrelay.store.engine.postgres import connection
from formrelay.store.opening import open_backend, open_store
from formrelay.store.queries import owners
from tests.support.postgres import PASSWORD
from tests.support.receiver import Receiver
from tests.support.server import Server


async def refusal(storage):
    with pytest.raises(SetupError) as refused:
        async with open_store(storage):
            pass
    return str(refused.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (PASSWORD, "sesame", "password authentication failed"),
        (PASSWORD, "sesame%zz", "write % as %25"),
        ("/test", "/missing", "does not exist"),
        ("postgresql://", "mysql://", "must begin with postgresql://"),
    ],
)
async def test_a_wrong_url_is_explained_without_its_password(storage, old, new, message):
    said = await refusal(replace(storage, database=storage.database.replace(old, new)))
    assert message in said
    assert PASSWORD not in said and "sesame" not in said


@pytest.mark.parametrize("password", ["open@sesame", "open/sesame", "12/sesame"])
def test_a_password_that_spills_into_the_address_is_refused_before_anything_is_dialled(password):
    with pytest.raises(SetupError, match="@ as %40 and / as %2F") as refused:
        connection.Server(f"postgresql://user:{password}@127.0.0.1/name")
    assert "sesame" not in str(refused.value)


async def test_a_server_that_is_not_running_is_named(storage, postgres):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        said = await refusal(replace(storage, database=storage.database.replace(f":{postgres.port}/", f":{port}/")))
    assert f"port {port} failed: Connection refused" in said
    assert PASSWORD not in said


async def test_a_database_that_cannot_hold_every_script_is_refused(storage, postgres):
    url = postgres.new_database("template0 ENCODING 'LATIN1'")
    assert "encoding is LATIN1" in await refusal(replace(storage, database=url))


async def test_connections_that_went_stale_while_idle_cause_no_error(proxied, proxy):
    async with open_store(proxied) as store:
        await asyncio.gather(*(store.database.read(owners.everyone) for _ in range(8)))
        proxy.cut_all()
        owner = await store.database.write(NO_OWNER, lambda tx: owners.add(tx, "a@example.org", 0))
        assert await store.database.read(owners.everyone) == [owner]


async def test_a_hung_database_gives_503_and_service_returns_with_it(proxied, proxy, monkeypatch):
    async with Server(replace(proxied, database=f"{proxied.database}?connect_timeout=2")) as server:
        api = await server.new_owner("owner@example.org")
        await api.publish()
        with monkeypatch.context() as patch:
            patch.setattr(connection, "_SILENCE_SECONDS", 0.2)
            patch.setattr(connection, "_PAUSE_AFTER_TIMEOUT_SECONDS", 0)
            proxy.silent = True
            writing = asyncio.create_task(server.new_owner("other@example.org"))
            refused = await api.send("POST", "/api/forms/visits/submissions", {"answers": {}})
            with pytest.raises(Unavailable):
                await writing
            proxy.silent = False
        assert (refused.status, "cannot be reached" in refused.detail) == (503, True)
        assert (await api.send("GET", "/health")).status == 200
        await api.submit("a")
        assert len(await api.items("/api/forms/visits/submissions")) == 1


async def test_a_long_statement_is_not_taken_for_a_hung_one(storage, monkeypatch):
    async with open_store(storage) as store:
        monkeypatch.setattr(connection, "_SILENCE_SECONDS", 0.5)
        slow = "SELECT 7 FROM pg_sleep(1.2)"
        assert await store.database.read(lambda tx: tx.connection.execute(slow).fetchall()) == [(7,)]


@pytest.mark.parametrize(("status", "keys"), [(200, ["a", "b"]), (500, ["a"])])
async def test_a_commit_whose_reply_is_lost_records_its_attempt_once(proxied, proxy, status, keys):
    async with Server(proxied) as server, Receiver() as receiver:
        api = await server.new_owner("owner@example.org")
        await api.publish()
        queue = f"/api/queues/{(await api.add_destination(receiver.url))['queue']}"
        await api.post(f"{queue}/pause")
        for key in "ab":
            await api.submit(key)
        receiver.reply, proxy.lose_commit_after = status, b"INSERT INTO attempts"
        await api.post(f"{queue}/resume")
        await server.until_idle()
        first, _ = await api.items("/api/deliveries")
        assert len((await api.get(f"/api/deliveries/{first['id']}"))["attempts"]) == 1
        assert ([key for _, key, _ in receiver.summaries()], proxy.lost_replies) == (keys, 1)


def test_a_slow_statement_makes_a_connection_plan_again(storage):
    with open_backend(storage).connect("writing") as connection:

        def plan_of_a_kept_statement():
            connection.execute("EXECUTE kept")
            return connection.execute("EXPLAIN EXECUTE kept").fetchall()

        connection.execute("CREATE TABLE growing AS SELECT 1 AS id; ANALYZE growing; PREPARE kept AS TABLE growing")
        before = plan_of_a_kept_statement()
        connection.execute("INSERT INTO growing SELECT generate_series(1, 5000)")
        assert plan_of_a_kept_statement() == before
        connection.execute("SELECT pg_sleep(%(seconds)s)", {"seconds": 0.02})
        assert plan_of_a_kept_statement() != before


def test_a_closed_connection_is_freed_without_the_garbage_collector(storage):
    connection = open_backend(storage).connect("writing")
    connection.execute("SELECT %(number)s", {"number": 1})
    connection.close()
    remaining = weakref.ref(connection)
    del connection
    assert remaining() is None


async def test_a_change_that_comes_while_the_locks_are_awaited_shares_that_commit(storage, monkeypatch):
    def commit_of(tx):
        return tx.connection.execute("SELECT txid_current()").fetchall()

    async with open_store(storage) as store:
        database, loop, is_waiting = store.database, asyncio.get_running_loop(), asyncio.Event()
        begin_write = database.backend.begin_write

        def announced(*given):
            loop.call_soon_threadsafe(is_waiting.set)
            begin_write(*given)

        with database.backend.connect() as other_node:
            begin_write(other_node, {1})
            monkeypatch.setattr(database.backend, "begin_write", announced)
            writes = [asyncio.create_task(database.write(1, commit_of))]
            await is_waiting.wait()
            writes += [asyncio.create_task(database.write(owner_id, commit_of)) for owner_id in (1, 2)]
            await asyncio.sleep(0)
        first, same_owner, other_owner = await asyncio.gather(*writes)
        assert first == same_owner != other_owner
