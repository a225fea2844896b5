"""What PostgreSQL would refuse, and SQLite takes."""

import pytest
from aiohttp import web
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from formrelay.store.engine.database import NO_OWNER
from formrelay.store.queries import installation

LARGEST = 2**63 - 1


@settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.text("\x00\x0101%\\'é𝄞"))
async def test_any_text_is_found_and_read_as_it_was_written(store, text):
    await store.database.write(NO_OWNER, lambda tx: installation.put(tx, f"name {text}", text))
    assert await store.database.read(lambda tx: installation.get(tx, f"name {text}")) == text


async def test_control_characters_in_a_key_an_answer_and_a_reply_come_back(server, api, receiver):
    receiver.reply = lambda request: web.Response(body=b"b\x010")
    await api.add_destination(receiver.url)
    submission = await api.submit("k\x00", note="n\x00")
    await server.until_idle()
    stored = await api.get(f"/api/submissions/{submission['id']}")
    [delivery] = await api.items("/api/deliveries")
    [attempt] = (await api.get(f"/api/deliveries/{delivery['id']}"))["attempts"]
    assert (stored["key"], stored["answers"], attempt["response"]) == ("k\x00", {"note": "n\x00"}, "b\x010")


@pytest.mark.parametrize("number", [2**31, LARGEST])
async def test_a_number_too_large_for_its_column_matches_nothing(api, number):
    submission = f"/api/submissions/{(await api.submit(note='a'))['id']}"
    for noun in ("forms", "destinations", "queues", "tokens", "alerts"):
        assert (await api.send("GET", f"/api/{noun}/{number}")).status == 404
    assert (await api.send("GET", f"{submission}?revision={number}")).status == 404
    assert (await api.get(f"{submission}/revisions", after=number))["items"] == []
