import gc

import pytest

from formrelay.base.caches import SizedCache
from formrelay.base.clock import DAY, HOUR
from formrelay.base.errors import Unavailable
from formrelay.forms.conditions import text
from formrelay.forms.model import Form
from formrelay.store.engine import database
from formrelay.store.queries import files, forms


def test_the_least_recently_used_go_first_and_one_oversized_entry_displaces_nothing():
    cache = SizedCache(35_000)
    for key in "abc":
        cache.put(key, key.upper(), 10_000)
    cache.get("a")
    cache.put("d", "D", 10_000)
    cache.put("huge", "H", 50_000)
    cache.put("vast", "V", 50_000)
    assert [cache.get(key) for key in [*"abcd", "huge", "vast"]] == ["A", None, "C", "D", None, "V"]


def in_memory(key):
    """How many versions of a form are in memory with their options."""
    gc.collect()
    return sum(type(each) is Form and each.key == key and bool(each.questions[0].options) for each in gc.get_objects())


def test_compiled_patterns_are_cached_up_to_a_size(monkeypatch):
    cache = SizedCache(100_000)
    monkeypatch.setattr(text, "_compiled_likes", cache)
    patterns = [f"{number}{'x' * 2000}%" for number in range(10)]
    assert [text.fits_pattern("LIKE", pattern, patterns[0]) for pattern in patterns] == [True] + [False] * 9
    assert cache.get((patterns[-1], True)) and not cache.get((patterns[0], True))


async def test_a_removed_orphan_is_forgotten_after_a_day(server):
    database = server.service.store.database
    await database.write(0, lambda tx: files.give_up_orphans(tx, ["abc"], server.clock.now()))
    await server.advance(HOUR)
    with pytest.raises(Unavailable):
        await database.read(lambda tx: files.check_not_given_up(tx, ["abc"]))
    await server.advance(DAY)
    await database.read(lambda tx: files.check_not_given_up(tx, ["abc"]))


async def test_large_forms_are_cached_up_to_a_size_and_freed_with_their_form(server, monkeypatch):
    monkeypatch.setattr(database, "_FORM_CACHE_BYTES", 150_000)
    await server.restart()
    api = await server.new_owner("owner@example.org")
    for version in range(8):
        options = [{"key": f"{version}-{number}"} for number in range(1000)]
        await api.publish(key="large", questions=[{"key": "q", "type": "PICK_ONE", "text": "Q", "options": options}])
        await api.submit(form="large")
    assert 1 <= in_memory("large") <= 4
    await api.delete("/api/forms/large?erase=true")
    assert in_memory("large") == 0


async def test_earlier_versions_are_held_without_their_options_which_a_condition_can_still_name(server, api, receiver):
    for version in range(4):
        options = [{"key": f"o{version}-{number}"} for number in range(1000)]
        await api.publish(key="old", questions=[{"key": "q", "type": "PICK_ONE", "text": "Q", "options": options}])
    server.service.store.database.form_cache.clear()
    added = await api.add_destination(receiver.url, form="old", when='q == "o0-7"')
    assert (await api.get(f"/api/destinations/{added['id']}"))["when"] == 'q == "o0-7"'
    assert in_memory("old") == 1
    for key in ("o0-6", "o0-7"):
        await api.post("/api/forms/old/submissions", {"key": key, "form_version": 1, "answers": {"q": key}})
    await server.until_idle()
    assert receiver.summaries() == [("created", "o0-7", 1)]


async def test_a_removal_that_a_crash_cuts_short_has_freed_the_key_and_is_finished_at_the_start(server, api):
    def stored_versions(tx):
        tables = ("form_versions", "submissions", "submission_keys", "files")
        return [row for table in tables for row in tx.connection.execute(f"SELECT form_id FROM {table}").fetchall()]

    old = await api.publish(name="Second version")
    visits = [await api.submit(str(number)) for number in range(25)]
    await server.service.store.database.write(1, lambda tx: forms.remove(tx, old["id"]))
    assert (await api.items("/api/forms"), (await api.send("GET", f"/api/forms/{old['id']}")).status) == ([], 404)
    assert (await api.send("GET", f"/api/submissions/{visits[0]['id']}")).status == 404
    new = await api.publish()
    assert (new["id"], new["version"]) == (old["id"] + 1, 1)
    await server.restart()
    assert await server.service.store.database.read(stored_versions) == [(new["id"],)]
