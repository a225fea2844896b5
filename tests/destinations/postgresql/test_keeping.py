"""How the tables are kept: whose they are, what users may do to them, and what a failure costs."""

import logging
from uuid import UUID

import psycopg
import pytest
from msgspec.structs import replace

from formrelay.base.clock import MINUTE
from formrelay.store.backup import back_up
from formrelay.store.backup.restoring import restore
from tests.destinations.postgresql.warehouse import HOUSEHOLDS
from tests.support.server import Server

ALL = {"households", "households__members", "households__columns", "households__choices", "_formrelay_households"}


@pytest.fixture
async def api(server):
    owner = await server.new_owner("owner@example.org")
    await owner.publish(HOUSEHOLDS)
    return owner


async def submit(api, village="Kisumu", *names, **more):
    return await api.submit(form="households", village=village, members=[{"name": name} for name in names], **more)


async def add(api, warehouse, **fields):
    return await api.add_destination(warehouse.url, "households", **fields)


async def backfill(server, api, number=1, **options):
    queued = (await api.post(f"/api/destinations/{number}/backfill", options))["queued"]
    await server.until_idle()
    return queued


def villages(warehouse):
    return warehouse.column("SELECT village FROM households ORDER BY _respondent_id")


async def test_adding_makes_the_tables_in_a_new_schema_even_with_no_submissions(api, warehouse):
    added = await add(api, warehouse, schema='Field "data"')
    assert (added["table"], warehouse.tables()) == ("households", ALL)
    assert warehouse('SELECT * FROM "Field ""data""".households__columns') == [
        ("households", "size", "size", "Size", "numeric"),
        ("households", "village", "village", "Village", "text"),
        ("households__members", "name", "name", "Name", "text"),
    ]


async def test_a_test_and_a_preview_change_nothing(server, api, warehouse):
    await submit(api, "Kisumu", "Ann")
    await add(api, warehouse)
    await server.until_idle()
    warehouse(f"DROP TABLE {', '.join(ALL)}")
    assert (await api.post("/api/destinations/1/test"))["delivered"]
    preview = " ".join((await api.get("/api/destinations/1/preview"))["body"].split())
    assert 'village text "Kisumu" size numeric households__members, row 1 of 1' in preview
    assert await backfill(server, api, dry_run=True) == 1
    assert warehouse.tables() == set()


@pytest.mark.parametrize("name", ["households", "households__members", "households__columns"])
async def test_a_strangers_table_is_never_touched(server, api, warehouse, name):
    warehouse(f"CREATE TABLE {name} AS SELECT 'mine' AS village")
    refused = await api.send("POST", "/api/forms/households/destinations", {"url": warehouse.url})
    assert refused.status == 409 and f'"{name}" was not made by formrelay' in refused.detail
    assert (warehouse.tables(), warehouse(f"SELECT * FROM {name}")) == ({name}, [("mine",)])


async def test_a_table_that_a_stranger_has_replaced_makes_deliveries_wait(server, api, warehouse):
    await add(api, warehouse)
    await submit(api, "first")
    await server.until_idle()
    warehouse("ALTER TABLE households RENAME TO kept; CREATE TABLE households (LIKE kept INCLUDING INDEXES)")
    await submit(api, "second")
    await server.until_idle()
    [waiting] = await api.items("/api/deliveries", state="pending")
    assert 'another name in "table"' in (await api.get(f"/api/deliveries/{waiting['id']}"))["attempts"][0]["error"]
    assert villages(warehouse) == []
    warehouse("DROP TABLE households; ALTER TABLE kept RENAME TO households")
    await server.advance(MINUTE)
    assert villages(warehouse) == ["first", "second"]


async def test_no_other_destination_form_or_installation_gets_the_tables(api, warehouse, new_storage):
    async def refusal(owner, form):
        fields = {"url": warehouse.url, "table": "households"}
        return (await owner.send("POST", f"/api/forms/{form}/destinations", fields)).detail

    await add(api, warehouse)
    assert "is used by destination 1" in await refusal(api, "households")
    await api.delete("/api/destinations/1")
    await api.publish()
    assert "another form, or by another formrelay" in await refusal(api, "visits")
    async with Server(new_storage()) as other:
        owner = await other.new_owner("owner@example.org")
        await owner.publish(HOUSEHOLDS)
        assert "another form, or by another formrelay" in await refusal(owner, "households")


async def test_a_new_destination_takes_over_and_removes_what_no_longer_belongs(server, api, warehouse):
    _, deleted, _ = [await submit(api, name, "Ann", size=size) for name, size in (("a", 1), ("b", 1), ("c", 9))]
    await add(api, warehouse)
    await server.until_idle()
    await api.delete("/api/destinations/1")
    warehouse("ALTER TABLE households ADD checked text; UPDATE households SET checked = 'yes'")
    await api.delete(f"/api/submissions/{deleted['id']}")
    await add(api, warehouse, when="size < 5")
    await server.until_idle()
    assert warehouse("SELECT village, checked, name FROM households FULL JOIN households__members USING (_id)") == [
        ("a", "yes", "Ann")
    ]
    assert await backfill(server, api, 2) == 0


@pytest.mark.parametrize(
    "damage",
    [
        f"DROP TABLE {', '.join(ALL)}",
        f"TRUNCATE {', '.join(ALL)}",
        "DROP TABLE households",
        "TRUNCATE households__members",
        "DELETE FROM households WHERE village = 'a'",
        "ALTER TABLE households DROP village",
    ],
)
async def test_a_backfill_fills_again_what_was_dropped_or_emptied(server, api, warehouse, damage):
    await add(api, warehouse)
    await submit(api, "a", "Ann")
    await server.until_idle()
    assert await backfill(server, api) == 0
    warehouse(damage)
    await submit(api, "b", "Bo")
    await server.until_idle()
    assert await backfill(server, api) == 2
    assert villages(warehouse) == ["a", "b"]
    assert warehouse.column("SELECT name FROM households__members ORDER BY 1") == ["Ann", "Bo"]
    assert warehouse.column("SELECT count(*) FROM households__columns") == [3]
    assert await backfill(server, api) == 0


async def test_a_backfill_that_cannot_check_the_tables_does_not_report_that_nothing_is_missing(server, api, warehouse):
    await submit(api, "a")
    await add(api, warehouse)
    await server.until_idle()
    warehouse("ALTER TABLE households RENAME TO kept; CREATE TABLE households ()")
    refused = await api.send("POST", "/api/destinations/1/backfill", {})
    assert refused.status == 409 and "could not be checked" in refused.detail and "not made by" in refused.detail
    assert await backfill(server, api, all=True) == 1


async def test_many_rows_replace_those_that_an_emptied_ledger_has_forgotten(server, api, warehouse):
    relay = server.service.relay
    caller = await relay.tokens.authenticate(api.token)
    first = await relay.submissions.get(caller, (await submit(api, "old", "Ann"))["id"])
    for number, emptied in enumerate(("", "", ", households"), 1):
        answers = {"village": str(number)} | ({"members": [{"name": "Bo"}]} if number < 3 else {})
        many = [replace(first, submission_id=str(UUID(int=n)), number=number, answers=answers) for n in range(30)]
        if number > 1:
            warehouse(f"TRUNCATE _formrelay_households{emptied}")
        assert not any(each.error for each in await warehouse.send(server, [("created", each) for each in many]))
        assert villages(warehouse) == [str(number)] * 30
        assert len(warehouse("SELECT * FROM households__members")) == (30 if number < 3 else 0)


async def test_a_batch_of_long_rows_is_split_into_transactions(server, api, warehouse):
    relay = server.service.relay
    first = await relay.submissions.get(await relay.tokens.authenticate(api.token), (await submit(api))["id"])
    many = [replace(first, submission_id=str(UUID(int=n)), answers={"village": "x" * 30_000}) for n in range(200)]
    for event in ("created", "modified"):
        await warehouse.send(server, [(event, each) for each in many])
        sizes = warehouse.column("SELECT count(*) FROM households GROUP BY xmin::text")
        assert sum(sizes) == 200 and max(sizes) < 100


async def test_a_narrower_only_empties_columns_and_a_users_column_keeps_its_name(server, api, warehouse):
    await submit(api, "a", "Ann", size=3)
    await add(api, warehouse)
    await server.until_idle()
    warehouse("ALTER TABLE households ADD note text; UPDATE households SET note = 'mine'")
    note = {"key": "note", "type": "SINGLE_LINE", "text": "Note"}
    await api.publish(HOUSEHOLDS, questions=[*HOUSEHOLDS["questions"], note])
    await submit(api, "b", note="theirs")
    await api.patch("/api/destinations/1", {"only": ["size", "note"]})
    await backfill(server, api)
    assert warehouse("SELECT village, size, note, note_2, _extra FROM households ORDER BY _respondent_id") == [
        (None, 3, "mine", None, None),
        (None, None, None, "theirs", None),
    ]
    assert warehouse("SELECT * FROM households__members") == []


async def test_a_row_that_a_constraint_refuses_fails_alone_and_leaves_no_trace(server, api, warehouse, caplog):
    caplog.set_level(logging.INFO, "formrelay")
    await add(api, warehouse)
    warehouse("""
        ALTER TABLE households__members ADD CONSTRAINT short CHECK (length(name) < 5);
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''No %'', NEW.village; END';
        CREATE TRIGGER picky BEFORE INSERT ON households FOR EACH ROW WHEN (NEW.size = 0) EXECUTE FUNCTION refuse()
    """)
    await api.post("/api/queues/1/pause")
    made = [
        await submit(api, "Secretville", size=0) if n == 7 else await submit(api, str(n), "Secreta" if n == 2 else "A")
        for n in range(9)
    ]
    await api.post("/api/queues/1/resume")
    await server.until_idle()
    assert villages(warehouse) == list("0134568")
    paths = sorted(f"/api/deliveries/{each['id']}" for each in await api.items("/api/deliveries", state="failed"))
    by_constraint, by_trigger = [(await api.get(path))["attempts"][0] for path in paths]
    assert 'The constraint "short" of the table "households__members"' in by_constraint["error"]
    assert by_trigger["response"] == "No Secretville"
    for each in (made[2], made[7]):
        await api.delete(f"/api/submissions/{each['id']}")
    await server.until_idle()
    assert "Secret" not in str([await api.get(path) for path in paths]) + caplog.text


async def test_refusals_in_a_full_batch_fail_alone_and_log_nothing(server, api, warehouse, caplog):
    relay = server.service.relay
    first = await relay.submissions.get(await relay.tokens.authenticate(api.token), (await submit(api))["id"])
    await warehouse.send(server, [("deleted", first)])
    warehouse("ALTER TABLE households ADD CHECK (size > 0)")
    answers = ({"village": "x" * 2000, "size": str(number % 400)} for number in range(500))
    events = [("created", replace(first, submission_id=str(UUID(int=n)), answers=a)) for n, a in enumerate(answers)]
    caplog.clear()
    results = await warehouse.send(server, events)
    assert {n: each.verdict for n, each in enumerate(results) if each.error} == {0: "permanent", 400: "permanent"}
    assert (len(villages(warehouse)), caplog.text) == (498, "")


async def test_a_late_attempt_puts_back_no_older_or_deleted_data(server, api, warehouse):
    relay = server.service.relay
    caller = await relay.tokens.authenticate(api.token)
    first = await relay.submissions.get(caller, (await submit(api, "old", "Ann"))["id"])
    second = replace(first, number=2, answers={"village": "new"})
    for event, revision, expected in [
        ("modified", second, ["new"]),
        ("created", first, ["new"]),
        ("deleted", replace(first, number=3), []),
        ("modified", second, []),
    ]:
        [result] = await warehouse.send(server, [(event, revision)])
        assert (result.verdict, villages(warehouse)) == ("delivered", expected)
        assert warehouse("SELECT * FROM households__members") == []


async def test_a_locked_table_times_out_and_no_part_of_a_submission_shows(server, api, warehouse):
    await add(api, warehouse, timeout=1)
    with psycopg.connect(warehouse.url) as holder:
        holder.execute("LOCK households__members")
        await submit(api, "a", "Ann")
        await server.until_idle()
        assert "within 1 s" in (await api.only_delivery())["attempts"][0]["error"]
    assert villages(warehouse) == []
    await api.patch("/api/destinations/1", {"timeout": None})
    await server.advance(MINUTE)
    assert villages(warehouse) == ["a"]


async def test_a_kept_connection_that_was_closed_costs_no_attempt(server, api, warehouse):
    await add(api, warehouse)
    ending = "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE application_name = 'formrelay'"
    for village in "ab":
        await submit(api, village)
        await server.until_idle()
        assert True in warehouse.column(f"{ending} AND datname = current_database()")
    assert villages(warehouse) == ["a", "b"]


async def test_after_a_restore_the_destination_continues(server, api, warehouse, storage, new_storage, tmp_path):
    made = await submit(api, "backed up")
    await add(api, warehouse)
    await server.until_idle()
    await back_up(storage, tmp_path / "backup")
    await api.edit(made, village="lost")
    await server.until_idle()
    await restore(restored := new_storage(), tmp_path / "backup")
    async with Server(restored) as second:
        await backfill(second, second.api(api.token))
        history = await second.api(api.token).items(f"/api/submissions/{made['id']}/revisions")
    assert villages(warehouse) == ["backed up"]
    assert [each["made_by"]["server"] for each in history] == [False, True]


async def test_a_link_in_a_row_opens_its_file_after_edits(server, api, warehouse):
    await api.publish()
    await api.add_destination(warehouse.url)
    made = await api.submit(photo=[{"name": f"{n}.txt", "base64": text} for n, text in enumerate(("YQ==", "Yg=="))])
    await api.edit(made, note="edited")
    await server.until_idle()
    [links] = warehouse.column("SELECT photo FROM visits")
    assert [(await api.using(None).send("GET", link)).body for link in links.split("\n")] == [b"a", b"b"]
