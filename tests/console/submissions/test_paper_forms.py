"""Typing in a paper form."""

import pytest
from playwright.async_api import expect

from tests.console.submissions.editor import control, field, press, save
from tests.support.api import VISITS, multipart
from tests.support.field_forms import xlsform
from tests.support.pictures import picture

SURVEY = """type|name|label|required
text|name|Name|yes
begin group|home|Home
integer|age|Age
geopoint|place|Place
image|photo|Photo
text|job|Job|yes
end group
begin repeat|kids|Kids
text|kid|Kid|yes
end repeat"""
XML = {"Content-Type": "text/xml"}


async def publish(api, more=""):
    return await api.post("/api/forms", data=multipart(("file", "paper.xlsx", xlsform(SURVEY + more))))


def faults(shown):
    return {
        each.get("id").removesuffix(":note"): each.text for each in shown.html.xpath("//p[@class='field-error'][@id]")
    }


async def test_enter_moves_on_and_neither_it_nor_an_empty_form_stores_anything(page, api):
    form = await publish(api)
    await page.goto(f"/forms/{form['id']}/submissions/new")
    await press(page, page.get_by_label("Add an entry to Kids"))
    assert "The form is empty" in await save(page)
    await field(page, "name").fill("Ama")
    await page.keyboard.press("Enter")
    await expect(field(page, "age")).to_be_focused()
    await press(page, page.locator("#save"))
    await expect(control(page, "job")).to_contain_text("This is required")
    assert await api.items("/api/forms/paper/submissions") == []
    await page.get_by_role("button", name="Confirm all required ones as blank").click()
    await press(page, page.get_by_label("Remove Kids 1"))
    assert await save(page) == "Submission 1 is added."


@pytest.mark.parametrize("more", ["", "\ncalculate_here|other_tool|"], ids=["compiled", "not for phones"])
async def test_what_a_phone_would_refuse_is_marked_at_each_question(console, api, more):
    path = f"/forms/{(await publish(api, more))['id']}/submissions/new"
    typed = {"version": 1, "completed": "yes", "a.age": "31.7", "a.place": "999 -999", "a.kids": "1"}
    shown = await console.post(path, typed, files={"a.photo:add": ("notes.jpg", b"only text")})
    required = "This is required. Answer it, or confirm that it stays blank."
    assert faults(shown) == {
        "a.name": required,
        "a.age": "Write a whole number, like 21.",
        "a.place": "Write a latitude from -90 to 90, then a longitude from -180 to 180.",
        "a.photo": "Choose a photo. This is not one: notes.jpg",
        "a.job": required,
        "a.kids.1.kid": required,
    }
    typed |= {"a.name": "Ama", "a.age": "31", "a.place": "-1.2 36.8", "blank": ["a.job", "a.kids.1.kid"]}
    assert "is added" in (await console.post(path, typed, files={"a.photo:add": ("roof.jpg", picture())})).text
    assert "is added" in (await console.post(path, {"version": 1, "a.age": "2"}, files={})).text  # it is partial


async def test_a_record_that_breaks_the_demands_is_taken_and_can_be_edited(console, api):
    await publish(api)
    record = "<data><name>Ama</name><home><age>31.7</age><place>999 -999</place></home></data>"
    path = f"/submissions/{(await api.post('/api/forms/paper/submissions', data=record, headers=XML))['id']}/edit"
    typed = {"revision": 1, "completed": "yes", "a.age": "31.7", "a.place": "999 -999"}
    assert set(faults(await console.post(path, typed, files={}))) == {"a.name"}
    assert "Saved as revision 2" in (await console.post(path, typed | {"a.name": "Abena"}, files={})).text


async def test_a_person_reuses_a_deleted_key_and_a_phone_does_not(console, api):
    async def phone(note, meta):
        record = f"<data><note>{note}</note><meta>{meta}</meta></data>"
        return await api.post("/api/forms/visits/submissions", data=record, headers=XML)

    async def type_in(note):
        return await console.post("/forms/1/submissions/new", {"version": 1, "key": "7", "a.note": note}, files={})

    await api.delete(f"/api/submissions/{(await phone('sent', '<instanceID>7</instanceID>'))['id']}")
    for number, note in (2, "sent"), (3, "typed"):
        shown = await type_in(note)
        assert f"Submission {number} is added" in shown.text
        if number == 2:
            await api.delete("/api" + shown.path)
    assert "has this key and these answers already" in (await type_in("typed")).text
    assert set(faults(await type_in("other"))) == {"key"}
    await phone("sent", "<instanceID>7</instanceID>")
    await phone("edited", "<instanceID>8</instanceID><deprecatedID>7</deprecatedID>")
    [kept] = await api.items("/api/forms/visits/submissions")
    assert (kept["key"], kept["answers"]) == ("7", {"note": "typed"})


async def test_the_time_is_in_the_typists_zone_and_its_faults_are_at_its_box(page, api):
    browser = await page.context.new_cdp_session(page)
    await browser.send("Emulation.setTimezoneOverride", {"timezoneId": "America/St_Johns"})
    await page.goto("/forms/1/submissions/new")
    await field(page, "note").fill("x")
    time, offset = page.get_by_label("Filled in at"), page.get_by_label("UTC offset")
    await time.fill("2025-01-10T09:00")
    await expect(offset).to_have_value("-03:30")
    await offset.fill("")
    await press(page, page.locator("#save"))
    await expect(page.locator("#submitted_at")).to_contain_text("Add the UTC offset")
    await time.fill("2025-07-10T09:00")
    assert await save(page) == "Submission 1 is added."
    [added] = await api.items("/api/forms/visits/submissions")
    assert added["submitted_at"].startswith("2025-07-10T11:30:00")


async def test_a_day_that_does_not_exist_is_marked_at_the_time(console):
    typed = {"version": 1, "a.note": "x", "submitted_at": "2025-02-30T09:00Z"}
    shown = await console.post("/forms/1/submissions/new", typed, files={})
    assert set(faults(shown)) == {"submitted_at"}


async def test_the_editor_of_an_older_submission_says_what_it_lacks_and_why(console, api):
    path = f"/submissions/{(await api.submit(note='x'))['id']}/edit"
    assert "was made on version" not in (await console.get(path)).text
    await api.publish(questions=[*VISITS["questions"], {"key": "age", "type": "SINGLE_LINE", "text": "Age"}])
    text = (await console.get(path)).text
    assert "was made on version 1 of the form, which is now at version 2" in text
    assert "it lacks 1 newer question: “Age”" in text


async def test_what_a_surveyjs_survey_requires_is_marked_also_in_a_panel(console, api):
    name = {"type": "text", "name": "name"}
    elements = [
        name,
        {"type": "rating", "name": "score", "isRequired": True},
        {"type": "multipletext", "name": "place", "items": [{"name": "town", "isRequired": True}]},
        {"type": "paneldynamic", "name": "kids", "templateElements": [name | {"requiredIf": "{score} > 1"}]},
    ]
    form = await api.post("/api/forms?key=survey", {"elements": elements})
    typed = {"version": 1, "completed": "yes", "a.name": "Ama", "a.kids": "1"}
    shown = await console.post(f"/forms/{form['id']}/submissions/new", typed, files={})
    assert [name.partition("~")[0] for name in faults(shown)] == ["a.score", "a.place", "a.kids.1."]
