"""`formrelay pull kobo`, against a stand-in for Kobo's API."""

import pytest
from aiohttp import web

from formrelay.base.clock import MINUTE
from formrelay.sources import client
from tests.support.kobo import UID, Kobo, asset, record, throttled


@pytest.fixture
async def kobo(monkeypatch):
    monkeypatch.setattr(client, "PAUSES", (0, 0))
    async with Kobo([record(number) for number in range(1, 6)], most_per_page=2) as running:
        yield running


@pytest.fixture
def pull(run, kobo):
    return lambda *flags, **variables: run("pull", "kobo", kobo.url, *flags, **variables)


async def keys(api):
    return [each["key"] for each in await api.items(f"/api/forms/{UID}/submissions")]


def second_page(request):
    return request.query.get("query") == '{"_id":{"$gt":2}}'


@pytest.mark.only_on("sqlite", "postgres")
async def test_the_form_and_history_come_in_order_and_a_second_run_sends_only_changes(
    server, api, receiver, kobo, pull
):
    first = await pull()
    assert (first.status, first.counts) == (0, (5, 0, 0, 0))
    assert await keys(api) == ["1", "2", "3", "4", "5"]
    await api.add_destination(receiver.url, UID, events=["modified"])
    kobo.asset = asset("v2", group="renamed")
    kobo.records = [record(1), record(2, "B", 1), record(3, status="approved"), *map(record, (4, 5, 6))]
    # Only its answers count towards the limit on size.
    kobo.records[0]["_notes"] = ["x" * 6_000_000]
    assert (await pull()).counts == (1, 2, 3, 0)
    assert (await pull()).counts == (0, 0, 6, 0)
    await server.until_idle()
    assert receiver.summaries() == [("modified", "2", 2), ("modified", "3", 2)]
    assert (await api.get(f"/api/forms/{UID}"))["version"] == 2


async def test_other_answers_or_a_late_attachment_under_the_same_ids_are_pulled(api, kobo, pull):
    kobo.records = [record(1), record(2, photo="a.jpg")]
    await pull("--no-files")
    file = {"filename": "u/a.jpg", "download_url": f"{kobo.url}a"}
    kobo.records = [record(1, "Corrected"), record(2, photo="a.jpg", _attachments=[file])]
    assert (await pull()).counts == (0, 2, 0, 0)
    first, second = (each["answers"] for each in await api.items(f"/api/forms/{UID}/submissions"))
    assert (first["name"], second["photo"][0]["url"]) == ("Corrected", file["download_url"])


async def test_a_draft_is_not_published_until_it_is_deployed(api, kobo, pull):
    kobo.asset["deployed_version_id"], kobo.versions["v1"] = "v1", kobo.asset["content"]
    await pull()
    kobo.asset = asset("v2", more=[{"type": "text", "name": "idea", "label": ["Idea"]}]) | {"deployed_version_id": "v1"}
    assert (await pull()).status == 0
    assert (await api.get(f"/api/forms/{UID}"))["version"] == 1
    kobo.asset["deployed_version_id"] = "v2"
    await pull()
    assert (await api.get(f"/api/forms/{UID}"))["version"] == 2


async def test_records_come_even_if_the_deployed_version_cannot_be_read(kobo, pull):
    kobo.asset["deployed_version_id"] = "v0"
    finished = await pull()
    assert (finished.counts, "the draft is taken" in finished.err) == ((5, 0, 0, 0), True)


async def test_records_that_have_gone_are_reported_and_only_kobos_are_deleted_when_asked(api, kobo, pull):
    await pull()
    await api.submit("77", UID, name="Typed in")
    xml = b"<data><meta><instanceID>78</instanceID></meta></data>"
    await api.post(f"/api/forms/{UID}/submissions", data=xml, headers={"Content-Type": "text/xml"})
    gone = kobo.records.pop(1)
    reported = await pull()
    assert (reported.json["gone_ids"], reported.json["deleted"], len(await keys(api))) == (["2"], 0, 7)
    assert (await pull("--delete")).json["deleted"] == 1
    assert (await keys(api), (await api.get("/api/sources/1"))["delete"]) == (["1", "3", "4", "5", "77", "78"], False)
    kobo.records.insert(1, gone)
    assert (await pull("--delete")).counts == (1, 0, 4, 0)


async def test_no_listing_that_misses_a_record_leads_to_a_deletion(api, kobo, pull):
    await pull()

    for fault, status in (
        (lambda request: web.json_response(kobo.page(request) | {"next": None}), 0),
        (lambda request: web.json_response({"count": 0, "results": []}), 0),  # no count shows this one
        (lambda request: web.json_response({"count": 3, "results": []}), 1),
        (lambda request: web.json_response({"count": 5, "results": kobo.records[:2]}), 1),
        (lambda request: web.Response(text="<html>Maintenance</html>"), 1),
        (lambda request: web.Response(status=500, headers={"Retry-After": "0"}), 1),
    ):
        kobo.interfere = lambda request, fault=fault: fault(request) if second_page(request) else None
        assert ((await pull("--delete")).status, await keys(api)) == (status, ["1", "2", "3", "4", "5"])


async def test_an_account_that_sees_only_some_records_deletes_none(api, kobo, pull):
    await pull()
    kobo.asset["effective_permissions"], kobo.records = [{"codename": "partial_submissions"}], []
    assert "only some" in (await pull("--delete")).err
    assert len(await keys(api)) == 5


async def test_rate_limits_and_passing_errors_are_waited_out(kobo, pull):
    faults = [throttled(), web.Response(status=502, headers={"Retry-After": "0"}), throttled()]
    kobo.interfere = lambda request: faults.pop() if faults and second_page(request) else None
    finished = await pull()
    assert (finished.status, finished.counts, faults) == (0, (5, 0, 0, 0), [])


async def test_the_token_goes_to_no_other_origin(api, receiver, kobo, pull):
    moved = {"Location": receiver.url}
    kobo.interfere = lambda request: web.Response(status=302, headers=moved) if second_page(request) else None
    finished = await pull()
    assert (finished.status, receiver.requests, await keys(api)) == (1, [], ["1", "2"])
    assert "another host" in finished.err


async def test_a_wrong_token_or_project_is_named_and_the_token_is_not_shown(run, kobo, pull):
    wrong = await pull("--every", "1h", KOBO_TOKEN="mistyped")
    assert (wrong.status, "KOBO_TOKEN" in wrong.err, "mistyped" in wrong.err) == (1, True, False)
    assert "KOBO_TOKEN" in (await pull(KOBO_TOKEN="")).err
    assert "Check the URL" in (await run("pull", "kobo", kobo.url.replace(UID, "aOther"))).err


async def test_the_address_from_a_browser_works_and_choice_files_come_along(api, run, kobo):
    kobo.asset = asset(more=[{"type": "select_one_from_file villages.csv", "name": "village", "label": ["Village"]}])
    content = f"{kobo.url}files/af1/content/"
    kobo.asset["files"] = [{"file_type": "form_media", "content": content, "metadata": {"filename": "villages.csv"}}]
    kobo.files["af1"] = b"name,label\nahero,Ahero\n"
    assert (await run("pull", "kobo", f"{kobo.origin}/#/forms/{UID}/summary")).counts == (5, 0, 0, 0)
    assert (await api.get(f"/api/forms/{UID}"))["questions"][3]["options"][0]["text"] == "Ahero"


async def test_with_every_the_server_continues_and_a_flag_left_out_changes_nothing(server, api, kobo, pull):
    assert (await pull("--every", "1m", "--delete")).counts == (5, 0, 0, 0)
    await pull()
    source = await api.get("/api/sources/1")
    assert (source["every"], source["delete"]) == (60, True)
    kobo.interfere = lambda request: web.Response(status=404)
    await server.advance(MINUTE)
    assert "404" in (await api.get("/api/sources/1"))["last_error"]
    kobo.records, kobo.interfere = [*kobo.records, record(6)], lambda request: None
    await server.advance(MINUTE)
    assert (await keys(api))[-1] == "6"
