import io
import json

from playwright.async_api import expect

from tests.console.submissions.editor import control, field, load_model, open_editor, pick, press, save, stored
from tests.support.api import VISITS
from tests.support.console import EMAIL
from tests.support.pictures import picture


def a_file(name, content, content_type="text/plain"):
    return {"name": name, "mimeType": content_type, "buffer": content}


async def example(api, receiver):
    await api.publish_example()
    await api.add_destination(receiver.url, "site-inspection", data="simple")
    return await api.submit_example()


async def test_an_edit_of_every_question_type_arrives_as_modified(page, api, receiver):
    await open_editor(page, await example(api, receiver))
    await field(page, "evidence:add").set_input_files([a_file("a.txt", b"one"), a_file("a.txt", b"other")])
    await page.get_by_label("Remove relevé 1.txt").check()
    await page.get_by_label("Inspector").fill("=1+1 <b>Ann</b>")
    await pick(page, "site", "THIÈS", "Entrepôt de Thiès")
    await page.get_by_label("Minor faults").check()
    await page.get_by_label("Fire", exact=True).uncheck()
    await page.get_by_label("Text for Other").fill("Wasps")
    await page.get_by_label("Weather").select_option(label="No answer")
    await page.get_by_label("Torch").check()
    await control(page, "upkeep.roof").get_by_label("Fair").check()
    await page.get_by_label("Last serviced").fill("2026-01-15")
    await page.get_by_label("Travel").fill("1.50")
    await page.get_by_label("Work", exact=True).fill("6.5")
    await page.get_by_role("combobox", name="Store Floor").select_option(label="Earth")
    await page.get_by_role("checkbox", name="Store Locked").check()
    await page.get_by_role("checkbox", name="Kitchen Locked").uncheck()
    await page.get_by_label("Move Paint up").click()
    await page.get_by_label("Water pump").uncheck()
    await pick(page, "equipment", "gener", "Generator")
    await page.get_by_label("Notes").fill("Two\nlines")
    await press(page, page.get_by_label("Remove Defects 1"))
    await press(page, page.get_by_label("Add an entry to Defects"))
    await page.keyboard.type("Gate")
    await page.get_by_label("Complete").uncheck()
    await page.get_by_label("Comment").fill("Checked on site")
    assert await save(page) == "Saved as revision 2."

    modified = (await receiver.wait_for(2))[1]
    respondent, answers = modified.json["Respondent"], json.loads(modified.body, parse_float=str)["Answers"]
    assert (modified.json["Event"], respondent["ModifiedBy"], respondent["Completed"]) == ("modified", EMAIL, 0)
    files = {file["name"]: (await api.send("GET", file["url"])).body for file in answers.pop("evidence")}
    assert files == {"a.txt": b"one", "a (2).txt": b"other"}
    assert answers == {
        "site": "S-015",
        "inspector": "=1+1 <b>Ann</b>",
        "status": "minor",
        "hazards": [{"other": "Wasps"}],
        "gear": ["torch"],
        "upkeep": {"roof": "fair", "walls": "good"},
        "readings": {"temp": "31.50", "serviced": "2026-01-15"},
        "hours": {"travel": "1.50", "work": "6.5"},
        "rooms": {"kitchen": {"area": 12, "floor": "tile"}, "store": {"area": "4.5", "floor": "earth", "locked": True}},
        "priorities": ["paint", "roof"],
        "equipment": ["E1", "E2"],
        "notes": "Two\r\nlines",
        "defects": [{"place": "Door"}, {"place": "Gate"}],
    }
    history = page.locator("#history")
    await expect(history.locator("blockquote")).to_have_text("Checked on site")
    inspector = history.locator(".change", has_text="Inspector")
    await expect(inspector.locator(".said")).to_have_text(["Zoë & <Co>", "=1+1 <b>Ann</b>"])


async def test_refused_values_show_at_their_places_and_nothing_typed_is_lost(page, api, receiver, server, console):
    submission = await example(api, receiver)
    await open_editor(page, submission)
    await field(page, "evidence:add").set_input_files(a_file("roof.png", picture(), "image/png"))
    await page.get_by_label("Inspector").fill("Ann")
    await field(page, "defects.2.cost").fill("12,5")
    await page.get_by_label("Travel").fill("1")
    assert "Nothing was saved" in await save(page)
    await expect(control(page, "defects.2.cost")).to_contain_text("Write a number, like 21.5.")
    await expect(control(page, "hours")).to_contain_text("These add up to 9, but must add up to 8.")
    await expect(field(page, "defects.2.cost")).to_have_value("12,5")

    await field(page, "defects.2.cost").fill("12.5")
    await page.get_by_label("Travel").fill("0")
    await page.context.clear_cookies()
    assert "You are signed out" in await save(page)
    assert (await stored(server, submission)).number == 1

    await console.welcome()
    jar = console.session.cookie_jar
    await page.context.add_cookies([{"name": each.key, "value": each.value, "url": server.url} for each in jar])
    assert await save(page) == "Saved as revision 2."
    answers = (await stored(server, submission)).answers
    assert (answers["inspector"], answers["defects"][1]["cost"]) == ("Ann", "12.5")
    assert [file["name"] for file in answers["evidence"]] == ["relevé 1.txt", "roof.png"]
    photo = page.locator("#answers img")
    await photo.scroll_into_view_if_needed()
    assert await photo.evaluate("img => img.decode().then(() => img.naturalWidth)") > 0


async def test_whoever_saves_second_overwrites_nothing_and_keeps_their_changes(page, api, receiver, server):
    submission = await example(api, receiver)
    await open_editor(page, submission)
    await page.get_by_label("Inspector").fill("Mine")
    await page.get_by_label("Meter number").fill("M-1")
    await field(page, "defects.2.cost").fill("5")
    await field(page, "evidence:add").set_input_files(a_file("mine.txt", b"mine"))
    theirs = {
        "inspector": "Theirs",
        "status": "safe",
        "readings": {"temp": "20", "serviced": "2025-11-30"},
        "defects": [{"place": "South gutter", "cost": 120}, {"place": "Door"}, {"place": "Wall"}],
    }
    await api.patch(f"/api/submissions/{submission['id']}", {"answers": theirs, "by": "colleague"})

    assert "colleague saved revision 2 while you were editing" in await save(page)
    assert (await stored(server, submission)).answers["inspector"] == "Theirs"
    await expect(page.locator(".change", has_text="You changed this too")).to_contain_text(["Theirs"])
    await expect(page.get_by_label("Safe", exact=True)).to_be_checked()

    assert await save(page) == "Saved as revision 3."
    answers = (await stored(server, submission)).answers
    assert (answers["inspector"], answers["status"]) == ("Mine", "safe")
    assert answers["readings"] == {"temp": "20", "serviced": "2025-11-30", "meter": "M-1"}
    assert answers["defects"] == [
        {"place": "South gutter", "cost": "120"},
        {"place": "Door", "cost": "5"},
        {"place": "Wall"},
    ]
    assert [file["name"] for file in answers["evidence"]] == ["relevé 1.txt", "mine.txt"]


async def test_a_submission_is_added_by_hand_to_a_form_with_vast_lists_and_nested_repeats(page, api, server):
    await load_model(api, "people", "id,name\n" + "".join(f"P{n},Person {n}\n" for n in range(300)))
    villages = [{"key": f"v{n}", "text": f"Село {n}"} for n in range(50_000)]
    kinds = [{"key": "cat"}, {"key": "other", "other": True}]
    pets = [{"key": "kind", "type": "DROPDOWN", "text": "Kind", "options": kinds}]
    homes = [
        {"key": "seen", "type": "SINGLE_LINE", "text": "Seen", "input": "datetime"},
        {"key": "pets", "type": "REPEAT", "text": "Pets", "questions": pets},
    ]
    columns = [{"key": "at", "input": "time"}, {"key": "has", "input": "listbox", "options": kinds}]
    questions = [
        {"key": "village", "type": "PICK_ONE", "text": "Village", "options": villages},
        {"key": "head", "type": "LOOKUP", "text": "Head", "model": "people"},
        {"key": "visits", "type": "MATRIX", "text": "Visits", "options": villages[:2000], "columns": columns},
        {"key": "homes", "type": "REPEAT", "text": "Homes", "questions": homes},
    ]
    definition = json.dumps({"key": "census", "name": "Census", "questions": questions})
    form = await api.post("/api/forms", data=io.BytesIO(definition.encode()))
    server.service.relay.search.seconds_per_call = 0.0002

    reply = await page.goto(f"/forms/{form['id']}/submissions/new")
    assert len(await reply.body()) < 20_000
    await pick(page, "village", "СЕЛО 49999", "Село 49999")
    await pick(page, "head", "person 277", "Person 277")
    await field(page, "visits:find").fill("v1500")
    await expect(control(page, "visits").get_by_role("button")).to_have_count(1)
    await page.keyboard.press("Enter")
    await field(page, "visits.v1500.at").fill("14:30")
    await control(page, "visits.v1500.has").get_by_label("cat").check()
    await press(page, page.get_by_label("Add an entry to Homes"))
    await page.get_by_label("Seen").fill("2026-03-02T11:15")
    await control(page, "homes").get_by_label("UTC offset").fill("+03:00")
    await press(page, page.get_by_label("Add an entry to Pets"))
    await page.get_by_label("Kind").select_option("other")
    await control(page, "homes").get_by_label("Text for other").fill("goat")
    await page.get_by_label("Key").fill("paper-7")
    assert await save(page) == "Submission 1 is added."

    [added] = await api.items("/api/forms/census/submissions")
    assert (added["by"], added["key"]) == (EMAIL, "paper-7")
    assert added["answers"] == {
        "village": "v49999",
        "head": "P277",
        "visits": {"v1500": {"at": "14:30:00", "has": ["cat"]}},
        "homes": [{"seen": "2026-03-02T11:15:00+03:00", "pets": [{"kind": {"other": "goat"}}]}],
    }


async def test_a_page_posted_without_script_is_refused_at_its_place_too(console, api):
    form = await api.publish_example()
    fields = {"version": 1, "a.site:find": "S-999", "a.inspector": "Ann"}
    shown = await console.post(f"/forms/{form['id']}/submissions/new", fields, files={})
    assert shown.status == 422
    assert shown.html.get_element_by_id("a.site:note").text == 'The data model "sites" has no id "S-999".'
    assert shown.html.xpath("//input[@name='a.inspector']/@value") == ["Ann"]


async def test_a_change_that_has_no_place_after_a_field_tools_edit_is_shown_to_be_entered_again(console, api):
    async def send(meta):
        record = f"<data><status>safe</status><note>first</note><meta>{meta}</meta></data>"
        return await api.post("/api/forms/visits/submissions", data=record, headers={"Content-Type": "text/xml"})

    submission = await send("<instanceID>1</instanceID>")
    status, note, _ = VISITS["questions"]
    await api.publish(questions=[status | {"type": "CHECKBOX"}, note])
    await send("<instanceID>2</instanceID><deprecatedID>1</deprecatedID>")
    fields = {"revision": 1, "completed": "yes", "a.status": "unsafe", "a.note": "mine"}
    shown = await console.post(f"/submissions/{submission['id']}/edit", fields, files={})
    assert shown.status == 409
    assert 'Enter them again: Status: "unsafe"' in shown.text
    assert shown.html.xpath("//input[@name='a.note']/@value") == ["mine"]
    assert shown.html.xpath("//input[@name='a.status'][@checked]/@value") == ["safe"]
