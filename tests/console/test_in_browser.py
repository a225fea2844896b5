import re

from aiohttp import web
from playwright.async_api import expect

from formrelay.base.clock import MINUTE
from tests.support.api import multipart
from tests.support.console import EMAIL, PASSWORD, browser_page, welcome_path
from tests.support.field_forms import xlsform

MARKUP = "\"'></pre></title></textarea><img id=planted src=x onerror=alert(1)>{{7*7}}"
expect.set_options(timeout=30_000)


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).or_(page.get_by_role("link", name=name, exact=True)).click()


async def sign_in(page):
    await page.get_by_label("Email").fill(EMAIL)
    await page.get_by_label("Password").fill(PASSWORD)
    await page.keyboard.press("Enter")


async def test_from_a_first_sign_in_to_an_edit_that_arrives(server, receiver):
    api = await server.new_owner(EMAIL)
    survey = "type|name|label\nselect_one s|status|Status\ntext|note|Remarks"
    workbook = xlsform(survey, choices="list_name|name|label\ns|safe|Safe\ns|unsafe|Unsafe")
    async with browser_page(server) as page:
        await page.goto(await welcome_path(server))
        await page.get_by_label("New password").fill(PASSWORD)
        await press(page, "Set password and sign in")
        await press(page, "Sign out")
        await sign_in(page)

        await press(page, "Upload a form")
        await page.get_by_label("Form file").set_input_files(
            {"name": "wells.xlsx", "mimeType": "application/zip", "buffer": workbook}
        )
        await press(page, "Upload")
        await expect(page.get_by_role("row").filter(has_text="Q1.A2")).to_contain_text("status.unsafe")
        await api.submit("earlier", "wells", status="unsafe", note="seen before")
        await api.submit("fine", "wells", status="safe")

        await press(page, "Destinations")
        await press(page, "Add a destination")
        await page.get_by_label("URL").fill(receiver.url)
        await page.get_by_label("Condition").fill("status.unsaef")
        await expect(page.locator("#matching")).to_contain_text("Did you mean")
        await page.get_by_label("Condition").fill("Q1.A2")
        await expect(page.locator("#matching")).to_have_text("1 of the last 2 submissions matches.")
        await expect(page.locator("#request")).to_contain_text('"Value": "seen before"')
        await press(page, "Add the destination")
        await expect(page.locator("main")).to_contain_text("whsec_")
        await expect(page).to_have_url("/destinations/1")
        await page.reload()
        assert len(await api.items("/api/destinations")) == 1

        await api.submit("passed over", "wells", status="safe")
        await api.submit("wanted", "wells", status="unsafe", note="frist")
        await press(page, "Submission 4 created")
        await press(page, "4, revision 1")
        await press(page, "Edit")
        await page.get_by_role("textbox", name="Remarks").fill("first")
        await press(page, "Save changes")
        _, modified = await receiver.wait_for(2)
    assert receiver.summaries() == [("created", "wanted", 1), ("modified", "wanted", 2)]
    assert modified.json["Respondent"]["ModifiedBy"] == EMAIL
    assert modified.json["Response"][1]["Fields"][0]["Value"] == "first"


async def test_a_hold_from_its_alert_to_resumption(server, console, api, receiver):
    receiver.reply = lambda _: web.Response(status=500, text="The disk is full")
    await api.add_destination(receiver.url, kind="trigger")
    await api.submit("a")
    await api.submit("b")
    for minutes in (1, 5, 20, 60, 240):
        await server.advance(minutes * MINUTE)
    [alert] = await api.items("/api/alerts")
    async with browser_page(server) as page:
        await page.goto(re.search(r"\S+/queues/\d+", alert["text"])[0])
        await sign_in(page)
        await expect(page.locator("#state .badge")).to_have_text("Held")
        await expect(page.locator("#blocker")).to_contain_text("The disk is full")
        await press(page, "Overview")
        await expect(page.locator("#needs-action")).to_contain_text("2 deliveries wait")
        await page.get_by_label("Main").get_by_role("link", name="Alerts").click()
        await press(page, "Open the queue")
        receiver.reply = 200
        await press(page, "Catch up")
        await expect(page.locator("#state .badge")).to_have_text("Idle")
    assert receiver.summaries()[6:] == [("created", "a", 1), ("created", "b", 1)]


async def test_a_list_updates_itself_and_keeps_selection_and_focus(server, page, api, receiver):
    receiver.reply = 404
    await api.add_destination(receiver.url)
    await api.submit("a")
    await api.submit("b")
    await server.until_idle()
    await page.goto("/deliveries")
    box = page.get_by_label("Select Submission 1 created")
    await box.press("Space")
    await api.submit("c")
    await expect(page.locator("tbody .badge")).to_have_text(["Failed"] * 3)
    await expect(box).to_be_focused()
    await expect(page.locator("tbody :checked")).to_have_count(1)
    receiver.reply = 200
    await press(page, "Replay")
    await expect(page.locator("tbody .badge")).to_have_text(["Failed", "Failed", "Delivered"])


async def test_markup_in_names_answers_and_replies_stays_text_and_fits_a_phone(server, page, api, receiver):
    receiver.reply = lambda _: web.Response(status=500, text=MARKUP)
    questions = [
        {"key": MARKUP, "type": "PICK_ONE", "text": MARKUP, "options": [{"key": MARKUP}]},
        {"key": "note", "type": "SINGLE_LINE", "text": "Note"},
    ]
    await api.publish(name=MARKUP, questions=questions)
    await api.post("/api/tokens", {"name": MARKUP, "form": "visits"})
    await api.put("/api/models/m", data=multipart(("file", "m.csv", f"id,x{MARKUP}\n1,a".encode())))
    url = f"{receiver.url}/{MARKUP.removesuffix('{{7*7}}')}"
    await api.add_destination(url, retry=[], when="note <> '</textarea><img id=planted>'")
    await api.submit(MARKUP, note=MARKUP)
    await server.until_idle()
    await page.set_viewport_size({"width": 360, "height": 700})
    for path in (
        *("/", "/forms", "/alerts", "/tokens", "/models", "/queues", "/queues/1", "/deliveries"),
        *(f"/forms/1{tab}" for tab in ("", "/questions/1", "/versions", "/connect", "/destinations")),
        *("/destinations/1", f"/deliveries/{receiver.requests[0].id}", "/destinations/1/edit"),
    ):
        await page.goto(path)
        assert "<img id=planted" in await page.locator("main").text_content(), path
        assert await page.locator("#planted").count() == 0, path
        assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
    await page.get_by_label("Data format").select_option("simple")
    await expect(page.locator("#request")).to_contain_text(re.compile('"Answers".*<img id=planted', re.DOTALL))
    assert await page.locator("#planted").count() == 0
