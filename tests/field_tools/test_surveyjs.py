"""SurveyJS results, as a page on another origin posts them."""

import base64
import io
import json
import shutil

import pytest
from aiohttp import web
from playwright.async_api import async_playwright

from tests.support.console import Console, browser_page
from tests.support.receiver import Receiver
from tests.support.samples import ROOT

ROUTE = "/api/forms/feedback/submissions?from=surveyjs"
ELEMENTS = [
    {"type": "text", "name": "name"},
    {"type": "file", "name": "photo"},
    {"type": "paneldynamic", "name": "kids", "templateElements": [{"type": "text", "name": "age"}]},
]
POST = """async ([url, token, body]) => {
    const headers = {"Authorization": `Bearer ${token}`, "Content-Type": "application/json", "Idempotency-Key": "one"};
    const reply = await fetch(url, {method: "POST", headers, body: JSON.stringify(body)}).catch(() => null);
    return reply && [reply.status, reply.headers.get("formrelay-result") ?? (await reply.json()).title];
}"""


@pytest.fixture
async def page_api(api, receiver):
    await api.post("/api/forms?key=feedback", {"elements": ELEMENTS})
    await api.add_destination(receiver.url, "feedback", data="simple")
    return await api.new_token("submit", "feedback")


async def test_a_browser_on_another_origin_can_post_results_and_read_refusals_but_use_no_other_route(
    server, page_api, delivered
):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    url, token = server.url + ROUTE, page_api.token
    async with Receiver() as site, async_playwright() as playwright:
        site.reply = lambda request: web.Response(text="<title>Survey</title>", content_type="text/html")
        browser = await playwright.chromium.launch(executable_path=chromium)
        page = await browser.new_page()
        await page.goto(site.url)
        assert await page.evaluate(POST, [url, token, {"name": "Amina"}]) == [201, "new"]
        assert await page.evaluate(POST, [url, token, {"name": "Amina"}]) == [200, "known"]
        assert await page.evaluate(POST, [url, token, {"name": "Other"}]) == [409, "Conflict"]
        assert await page.evaluate(POST, [url, "wrong", {}]) == [401, "Unauthorized"]
        assert await page.evaluate(POST, [url.partition("?")[0], token, {"answers": {}}]) is None
        await browser.close()
    assert [each["Answers"] for each in await delivered()] == [{"name": "Amina"}]


async def test_no_cookies_are_allowed_and_reading_stays_closed(server, api, page_api):
    asking = {"Origin": "https://survey.example.org", "Access-Control-Request-Method": "POST"}
    preflight = await server.api().send("OPTIONS", ROUTE, headers=asking)
    assert (preflight.status, preflight.headers["Access-Control-Allow-Origin"]) == (204, "*")
    assert "Access-Control-Allow-Credentials" not in preflight.headers
    assert "Access-Control-Allow-Origin" not in (await api.send("GET", ROUTE, headers=asking)).headers


async def test_a_file_larger_than_all_answers_may_be_arrives_whole(api, page_api, delivered):
    content = bytes(range(256)) * 24_000
    small = "data:text/plain;base64," + "QUJD" * 100
    photo = {"name": "a.png", "content": "data:image/png;base64," + base64.b64encode(content).decode()}
    result = {"name": small, "photo": [photo], "extra": {"inner": small}}
    stored = await page_api.post(ROUTE, data=io.BytesIO(json.dumps(result).encode()))
    [document] = await delivered()
    assert (await api.send("GET", document["Answers"]["photo"][0]["url"])).body == content
    assert (document["Answers"]["name"], json.loads(document["Answers"]["extra"])) == (small, {"inner": small})
    assert (await api.send("GET", f"/api/submissions/{stored['id']}/original")).json == result


async def test_a_survey_whose_only_question_has_no_name_is_told_so(api):
    reply = await api.send("POST", "/api/forms?key=feedback", {"title": "S", "elements": [{"type": "text"}]})
    assert 'no "name"' in reply.detail


async def test_a_key_stays_with_its_question_when_a_later_version_adds_a_namesake(api, page_api, delivered):
    await api.post("/api/forms?key=feedback", {"elements": [{"type": "text", "name": "age"}, *ELEMENTS]})
    await page_api.post(ROUTE, {"age": "41", "kids": [{"age": "7"}]})
    assert (await delivered())[0]["Answers"] == {"/age": "41", "kids": [{"age": "7"}]}


async def test_a_large_photo_in_a_detail_panel_is_stored_as_a_file(api, receiver, delivered):
    details = [{"type": "file", "name": "photo"}, {"type": "comment", "name": "note"}]
    rooms = {"type": "matrixdropdown", "name": "rooms", "rows": ["hall", "loft"], "detailElements": details}
    await api.post("/api/forms?key=feedback", {"elements": [rooms]})
    await api.add_destination(receiver.url, "feedback", data="simple")
    photo = {"name": "a.jpg", "content": "data:image/jpeg;base64," + base64.b64encode(b"x" * 4_500_000).decode()}
    body = io.BytesIO(json.dumps({"rooms": {"loft": {"photo": [photo], "note": "Damp"}}}).encode())
    stored = await api.post(ROUTE, data=body, headers={"Content-Type": "application/json"})
    answers = (await api.get(f"/api/submissions/{stored['id']}"))["answers"]
    assert answers["rooms"] == {"loft": {"note": "Damp"}}
    assert [(file["name"], file["size"]) for file in answers["rooms/loft/photo"]] == [("a.jpg", 4_500_000)]


KIOSK = """async (code) => {
    let complete, loseReply = false;
    const survey = {onComplete: {add: (handler) => { complete = handler; }}}, shown = [];
    const send = async (...request) => {
        const reply = await fetch(...request);
        if (loseReply) throw new Error("The reply was lost.");
        return reply;
    };
    new Function("survey", "fetch", code)(survey, send);
    const options = {
        showSaveInProgress() {}, showSaveSuccess: () => shown.push("saved"), showSaveError: () => shown.push("failed"),
    };
    for (const [name, lost] of [["Ama", false], ["Ama", false], ["Bo", true], ["Bo", false], ["Bo", false]]) {
        loseReply = lost;
        await complete({data: {name}}, options);
    }
    return shown;
}"""


@pytest.mark.only_on("sqlite")
async def test_the_page_code_stores_each_response_of_a_kiosk_once(server, api, page_api):
    async with Console(server) as console:
        await console.welcome()
        form_id = (await api.get("/api/forms/feedback"))["id"]
        shown = await console.post(f"/forms/{form_id}/connect", {"way": "page"})
    documented = (ROOT / "docs/surveyjs.md").read_text().partition("```js")[2].partition("```")[0]
    documented = documented.replace("https://relay.example.org", server.url).replace("THE_TOKEN", page_api.token)
    async with Receiver() as site, browser_page(server) as page:
        site.reply = lambda _: web.Response(text="<!doctype html><title>Survey</title>", content_type="text/html")
        await page.goto(site.url)
        for code in (shown.html.findtext(".//pre"), documented):
            assert await page.evaluate(KIOSK, code) == ["saved", "saved", "failed", "saved", "saved"]
    stored = (await api.get("/api/forms/feedback/submissions"))["items"]
    assert sorted(each["answers"]["name"] for each in stored) == ["Ama"] * 4 + ["Bo"] * 4
