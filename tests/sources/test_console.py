"""Sources in the console."""

from formrelay.base.clock import HOUR
from tests.support.console import PASSWORD, Console
from tests.support.kobo import TOKEN, record


async def test_a_pasted_address_becomes_a_source_whose_failure_the_overview_shows(server, api, kobo):
    kobo.records = [record(1), record(2)]
    typed = {"url": f"{kobo.origin}/#/forms/aVisits2026/summary", "every": "2m", "files": "yes"}
    async with Console(server) as console:
        await console.welcome()
        wrong = await console.post("/sources/new", typed | {"kobo-token": "mistyped"})
        assert (wrong.status, "401" in wrong.body, "mistyped" in wrong.body) == (422, True, False)
        assert (await console.post("/sources/new", typed | {"kobo-token": TOKEN})).path == "/sources/1"
        await server.until_idle()
        kobo.records.pop()
        await server.advance(HOUR)
        assert "1 record is gone from Kobo" in (await console.get("/sources/1")).body
        await console.post("/sources/1", {"do": "delete-gone", "confirmed": "yes"})
        await server.until_idle()
        assert [each["key"] for each in await api.items("/api/forms/aVisits2026/submissions")] == ["1"]

        kobo.token = "changed"
        await server.advance(HOUR)
        assert "answered 401" in (await console.get("/")).body
        assert "are not coming from Kobo" in (await console.get("/alerts")).body
        await console.post("/sources/1/edit", typed | {"kobo-token": "changed"})
        await server.until_idle()
        assert "answered 401" not in (await console.get("/")).body
    assert (await api.get("/api/sources/1"))["every"] == 120


async def test_the_advice_for_kobo_fills_the_form_that_it_is_shown_for(server, api):
    async with Console(server) as console:
        await console.welcome()
        advice = (await console.post("/forms/1/connect", {"way": "kobo"})).body
        assert ("--form 1" in advice, 'href="/sources/new?form=1"' in advice) == (True, True)
        assert '<option value="1" selected>' in (await console.get("/sources/new?form=1")).body


async def test_a_viewer_sees_a_source_but_only_its_host_and_no_control(server, api, kobo, add):
    source = await add(kobo)
    kobo.token = "changed"
    await source.round()
    member = await api.post("/api/members", {"email": "amina@example.org", "role": "viewer"})
    async with Console(server) as viewer:
        await viewer.accept(member["signin_url"], PASSWORD)
        for path in ("/", "/sources", "/alerts", f"/sources/{source.id}"):
            shown = await viewer.get(path)
            assert ("answered 401" in shown.text, "/api/v2" in shown.body, "Pause" in shown.text) == (
                True,
                False,
                False,
            )
        assert (await viewer.post(f"/sources/{source.id}", {"do": "pause"})).status == 403


async def test_the_history_names_the_source_that_pulled_each_revision(server, api, kobo, add):
    kobo.records = [record(1)]
    await api.delete((await add(kobo)).path)
    kobo.records = [record(1, "Binta", edit=1)]
    source = await add(kobo)
    page = f"/submissions/{(await source.submissions())['1']['id']}"
    await api.patch(f"/api{page}", {"answers": {"name": "Coumba"}})
    assert [each["made_by"]["source"] for each in await api.items(f"/api{page}/revisions")] == [
        {"id": None, "name": None},
        {"id": source.id, "name": "Visits from Kobo"},
        None,
    ]
    async with Console(server) as console:
        await console.welcome()
        text = (await console.get(page)).text
    assert "by the source Visits from Kobo" in text and "by a source that has been removed" in text
