"""Requests that arrive together share their statements, and each still has the outcome that it would have had alone."""

import asyncio

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from formrelay.base.errors import Conflict, NotFound
from formrelay.store.engine.database import NO_OWNER
from formrelay.store.engine.for_each import ForEach
from formrelay.store.engine.postgres.connection import Connection
from formrelay.store.engine.transaction import by, inserting, undone
from formrelay.store.queries import installation, owners
from formrelay.store.schema import installation as table

ADD = ForEach(inserting(table, "name", "value"), *table.c)
FIND = ForEach(table.select().where(*by(table, "name")), table.c.name)
TEXTS = st.lists(st.sampled_from(["\0", "\1", "0", "1", "\\", "u0000", '"', "%", "𝄞"])).map("".join)


def add_owners(tx, emails):
    if "broken" in emails:
        owners.add(tx, "half made", 0)
        raise NotFound("No.")
    return [Conflict("No.") if each == "refused" else (owners.add(tx, each, 0).email, len(emails)) for each in emails]


@pytest.mark.parametrize(("odd", "error", "together"), [("refused", Conflict, 3), ("broken", NotFound, 1)])
async def test_one_item_fails_alone(store, odd, error, together):
    writes = (store.database.write_together(NO_OWNER, add_owners, each) for each in ("a", odd, "b"))
    first, failed, last = await asyncio.gather(*writes, return_exceptions=True)
    assert (first, type(failed), last) == (("a", together), error, ("b", together))
    assert [each.email for each in await store.database.read(owners.everyone)] == ["a", "b"]


async def test_look_ups_share_a_query_and_one_fails_or_is_cancelled_alone(store):
    asked = []

    def find_all(tx, keys):
        asked.append(keys)
        if "broken" in keys:
            raise NotFound("No.")
        return {key: key.upper() for key in keys if key != "missing"}

    found = [store.database.look_up(find_all, key) for key in ("a", "missing", "a", "broken", "b")]
    found.pop(0).cancel()
    missing, first, broken, last = await asyncio.gather(*found, return_exceptions=True)
    assert (missing, first, type(broken), last) == (None, "A", NotFound, "B")
    assert asked[0] == ["a", "missing", "broken", "b"]


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(TEXTS, min_size=2, max_size=4, unique=True))
async def test_any_text_is_the_same_in_a_set_as_alone(store, texts):
    rows = [(f"text {each}", each) for each in texts]

    def store_and_find(tx):
        with undone(tx):
            ADD.run(tx, rows)
            return FIND.select(tx, [row[:1] for row in rows]), [installation.get(tx, name) for name, _ in rows]

    assert await store.database.write(NO_OWNER, store_and_find) == (rows, texts)


async def test_repeats_and_conflicts_in_one_commit_are_told_apart(server, api, receiver):
    await api.add_destination(receiver.url, when="status = 'safe'")
    sent = [("a", "safe"), ("b", "unsafe"), ("a", "safe"), ("a", "unsafe"), ("c", "safe"), (None, "safe")]
    relay = server.service.relay
    caller = await relay.tokens.authenticate(api.token)
    bodies = [
        b'{"key": %s, "answers": {"status": "%s"}}' % (b'"%s"' % key.encode() if key else b"null", status.encode())
        for key, status in sent
    ]
    await relay.intake.submit(caller, "visits", b'{"answers": {}}')  # so that none waits for the form to be read
    outcomes = await asyncio.gather(
        *(relay.intake.submit(caller, "visits", each) for each in bodies), return_exceptions=True
    )
    assert isinstance(outcomes.pop(3), Conflict)
    assert [(each.result, each.respondent_id) for each in outcomes] == [
        ("new", 2),
        ("new", 3),
        ("known", 2),
        ("new", 4),
        ("new", 5),
    ]
    await server.until_idle()
    assert [key for _, key, _ in receiver.summaries()] == ["a", "c", None]


@pytest.mark.only_on("postgres")
async def test_many_submissions_take_few_round_trips_each(server, api, receiver, monkeypatch):
    forms = [f"form-{number}" for number in range(30)]
    for form in forms:
        await api.publish(key=form)
        await api.add_destination(f"{receiver.url}/{form}", form)
        await api.submit("first", form)
    await server.until_idle()
    statements, execute = [], Connection.execute
    monkeypatch.setattr(
        Connection, "execute", lambda *given, **options: statements.append(1) or execute(*given, **options)
    )
    await asyncio.gather(*(api.submit("second", form) for form in forms))
    await server.until_idle()
    assert len(receiver.requests) == 2 * len(forms)
    assert len(statements) < 10 * len(forms)  # one by itself takes over 30


async def test_one_owners_failure_leaves_the_others_together(store):
    def count(tx, items):
        if "broken" in items:
            raise NotFound("No.")
        return [len(items)] * len(items)

    writes = [(1, "a"), (1, "b"), (2, "broken"), (2, "c"), (3, "d"), (3, "e")]
    results = await asyncio.gather(
        *(store.database.write_together(owner, count, item) for owner, item in writes), return_exceptions=True
    )
    assert isinstance(results.pop(2), NotFound)
    assert results == [2, 2, 1, 2, 2]
