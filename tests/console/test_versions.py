"""Reviewing a new version before it is published, and replacing a data model's rows."""

import json

from tests.support.api import VISITS, multipart

STATUS, NOTE, PHOTO = VISITS["questions"]
RENAMED = VISITS | {"questions": [STATUS, NOTE | {"key": "remark"}, PHOTO]}


async def upload(console, form, path="/forms/1/versions"):
    return await console.post(path, files={"file": ("visits.json", json.dumps(form).encode())})


async def version(api):
    return (await api.get("/api/forms/visits"))["version"]


async def test_a_rename_is_given_on_the_page_that_shows_the_changes(page, api, receiver):
    await api.add_destination(receiver.url, when="note")
    await page.goto("/forms/1/versions")
    file = {"name": "visits.json", "mimeType": "application/json", "buffer": json.dumps(RENAMED).encode()}
    await page.get_by_label("Form file").set_input_files(file)
    await page.get_by_role("button", name="Upload and review").click()
    await page.get_by_text("uses note, which this version drops").wait_for()
    await page.get_by_label("New name of note").fill("remark")
    await page.get_by_role("button", name="Check the new names").click()
    await page.get_by_text("follows the new name: remark").wait_for()
    assert await version(api) == 1
    await page.get_by_role("button", name="Publish", exact=True).dblclick()
    await page.get_by_text("Version 2 is published").wait_for()
    assert (await api.get("/api/forms/visits"))["questions"][1]["id"] == 2
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download").first.click()
    assert (await download.value).suggested_filename == "visits.json"


async def test_a_renamed_question_has_its_number_and_the_answers_of_both_versions_in_the_list(console, api):
    await api.submit(status="safe")
    renamed = VISITS | {"questions": [STATUS | {"key": "state"}, NOTE, PHOTO]}
    await api.post("/api/forms?renamed=status=state", renamed)
    await api.submit(state="unsafe")
    questions = (await console.get("/forms/1")).text
    assert "Q1.A1" in questions and "`" not in questions
    rows = (await console.get("/forms/1/submissions")).html.xpath("//tbody/tr")
    assert [row.xpath(".//text()[contains(., 'safe')]") for row in rows] == [["unsafe"], ["safe"]]


async def test_an_unrelated_file_is_asked_about_also_where_forms_are_added(console, api):
    asked = await upload(console, VISITS | {"questions": [NOTE | {"key": "other"}]}, "/forms/new")
    assert "shares no question" in asked.text and await version(api) == 1
    assert "Version 2 is published" in (await console.submit(asked)).text


async def test_a_review_that_is_out_of_date_is_shown_again(console, api, receiver):
    asked = await upload(console, RENAMED)
    await api.publish(name="Changed in another tab")
    asked = await console.submit(asked)
    assert "published meanwhile" in asked.text
    await api.add_destination(receiver.url, when="note")
    asked = await console.submit(asked)
    assert "Publish anyway" in asked.text and await version(api) == 2
    assert "Version 3 is published" in (await console.submit(asked)).text


async def test_a_mistyped_name_or_a_changed_upload_publishes_nothing(console, api):
    asked = await console.submit(await upload(console, RENAMED), new="remrak")
    assert 'Did you mean "remark"' in asked.text and asked.html.xpath("//input[@name='new']/@value") == ["remrak"]
    [held] = asked.html.xpath("//input[@name='held']/@value")
    assert (await console.submit(asked, held=held.replace("visits", "other"))).status == 403
    assert await version(api) == 1


async def test_saving_a_destination_keeps_the_dropped_and_renamed_questions_of_its_only(console, api, receiver):
    await api.add_destination(receiver.url, when="photo", only=["note", "photo"])
    await api.post("/api/forms?confirm=true&renamed=note=remark", RENAMED | {"questions": RENAMED["questions"][:2]})
    shown = await console.get("/destinations/1/edit")
    assert "(Dropped) Photo" in shown.text
    assert "Saved" in (await console.submit(shown)).text
    saved = await api.get("/api/destinations/1")
    assert (saved["when"], saved["only"]) == ("photo", ["remark", "photo"])


async def test_emptying_a_model_in_use_asks_first(console, api):
    await api.put("/api/models/sites", data=multipart(("file", "sites.csv", b"id,name\n1,Depot\n")))
    await api.publish(questions=[{"key": "site", "type": "LOOKUP", "text": "Site", "model": "sites"}])
    asked = await console.post("/models/load?replace=sites", files={"file": ("sites.csv", b"id,name\n")})
    assert "would erase" in asked.text and (await api.get("/api/models/sites"))["rows"] == 1
    assert "Loaded 0 rows" in (await console.confirm(asked)).text
