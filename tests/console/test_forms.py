import base64
import json
import re
import zlib

from formrelay.store.queries import scans
from formrelay.web.console import wording
from formrelay.web.console.connecting import collect_code, collect_settings
from tests.support.api import VISITS
from tests.support.console import Console
from tests.support.field_forms import xlsform
from tests.support.samples import EXAMPLES

WELLS = xlsform("type|name|label\nselect_one_from_file places.csv|place|Place\ntext|note|Note")


def rows(shown):
    return [[" ".join(cell.text_content().split()) for cell in row] for row in shown.html.xpath("//tbody/tr")]


def numbers(shown):
    return {row[0]: row[2] for row in rows(shown) if row[0]}


async def test_a_new_owner_sees_three_steps_and_an_empty_state_on_every_page(server):
    await server.new_owner("new@example.org")
    async with Console(server) as console:
        await console.welcome("new@example.org")
        overview = await console.get("/")
        assert len(overview.html.xpath("//*[@id='first-steps']//li")) == 3
        assert "not emailed" in overview.text
        for path in ("/forms", "/queues", "/deliveries", "/alerts", "/models"):
            assert (await console.get(path)).html.find_class("empty"), path


async def test_a_form_is_uploaded_with_its_media_and_gets_versions(console, api):
    files = {"file": ("wells.xlsx", WELLS), "media": ("places.csv", b"name,label\nn,North\ns,South")}
    shown = await console.post("/forms/new", files=files)
    assert numbers(shown) == {"Q1": "place", "Q1.A1": "place.n", "Q1.A2": "place.s", "Q2": "note"}
    assert "Nothing changed" in (await console.post("/forms/2/versions", files=files)).text
    renamed = {"file": ("wells (1).xlsx", xlsform("type|name|label\ntext|note|Note"))}
    assert (
        "Version 2 is published" in (await console.submit(await console.post("/forms/2/versions", files=renamed))).text
    )
    assert numbers(await console.get("/forms/2")) == {"Q1": "note"}
    assert len(numbers(await console.get("/forms/2?version=1"))) == 4


async def test_a_refused_upload_says_why_and_keeps_what_was_typed(console):
    shown = await console.post("/forms/new", {"key": "mine"}, {"file": ("notes.txt", b"no form")})
    assert shown.status == 422 and shown.html.xpath("//*[@role='alert']")
    assert shown.html.get_element_by_id("key").value == "mine"


async def test_every_number_and_key_that_is_shown_works_in_a_condition(console, api):
    await api.publish_example()
    misleading = [{"key": key, "type": "SINGLE_LINE", "text": key} for key in ("Q2", "tel.office", "and")]
    await api.publish(key="misleading", questions=misleading)
    for form in (2, 3):
        names = numbers(await console.get(f"/forms/{form}"))
        assert len(names) >= 3
        when = " OR ".join([*names, *names.values()])
        await api.add_destination("http://127.0.0.1:9/never", form, when=when)


async def test_a_long_list_of_choices_comes_a_page_at_a_time(console, api):
    options = [{"key": f"c{number}"} for number in range(1, 251)]
    await api.publish(questions=[VISITS["questions"][0] | {"options": options}])
    shown = await console.get("/forms/1")
    assert len(numbers(shown)) == 13
    first = await console.get(shown.html.xpath("//a[.='See all 250']/@href")[0])
    last = await console.get(first.html.xpath("//a[@rel='next']/@href")[0])
    assert len(numbers(first) | numbers(last)) == 251 and numbers(last)["Q1.A250"] == "status.c250"


async def test_the_qr_code_holds_a_server_url_that_lists_the_form(console, api):
    await console.post("/forms/new", files={"file": ("wells.xlsx", xlsform("type|name|label\ntext|note|Note"))})
    shown = await console.post("/forms/2/connect", {"way": "phone"})
    [url] = shown.html.xpath("//@data-copy")
    assert collect_code(url, "wells") in shown.body
    settings = json.loads(zlib.decompress(base64.b64decode(collect_settings(url, "wells"))))
    assert (settings["general"]["server_url"], settings["admin"]) == (url, {})
    assert b"<formID>wells</formID>" in (await api.using(None).send("GET", url + "/formList")).body
    assert (await api.items("/api/tokens"))[-1]["scope"] == "submit"


async def test_the_other_ways_to_connect_give_a_token_that_submits_and_reads_nothing(console, api):
    for way in ("kobo", "page", "program"):
        shown = await console.post("/forms/1/connect", {"way": way})
        client = api.using(re.search(r"frt_\w+", shown.text)[0])
        await client.submit(note=way)
        assert (await client.send("GET", "/api/forms/1/submissions")).status == 403


async def test_removing_a_form_asks_again_if_submissions_came_meanwhile(console, api):
    asked = await console.post("/forms/1/remove")
    assert "0 submissions" in asked.text
    await api.submit(note="late")
    asked = await console.confirm(asked)
    assert "1 submission," in asked.text and len(await api.items("/api/forms")) == 1
    await console.confirm(asked)
    assert await api.items("/api/forms") == []


async def test_removing_an_emptied_form_asks_again_if_a_receiver_may_keep_what_was_deleted(console, api, receiver):
    await api.add_destination(receiver.url)
    visit = await api.submit()
    await console.server.until_idle()
    receiver.reply = 503
    await api.delete(f"/api/submissions/{visit['id']}")
    asked = await console.confirm(await console.post("/forms/1/remove"))
    assert "has not confirmed the deletion of 1 submission" in asked.text and await api.items("/api/forms")
    await console.confirm(asked)
    assert await api.items("/api/forms") == []


async def test_lists_stop_counting_submissions_but_the_question_before_erasing_does_not(console, api, monkeypatch):
    for module in (scans, wording):
        monkeypatch.setattr(module, "MOST_COUNTED", 2)
    for expected in ("1", "2", "Over 2", "Over 2"):
        await api.submit()
        assert rows(await console.get("/forms"))[0][1] == expected
        assert f"{expected} submission" in (await console.get("/forms/1/submissions")).text
    assert "its 4 submissions" in (await console.post("/forms/1/remove")).text


async def test_a_data_model_is_loaded_replaced_on_purpose_only_and_removed(console, api):
    file = {"file": ("sites.csv", (EXAMPLES / "sites.csv").read_bytes())}
    assert 'Loaded 2 rows into "sites"' in (await console.post("/models/load", files=file)).text
    other = {"file": ("sites.csv", "id,name\n1,Orléans".encode("cp1252"))}
    assert (await console.post("/models/load", files=other)).status == 409
    assert "its encoding with “Encoding”" in (await console.post("/models/load?replace=sites", files=other)).text
    await console.post("/models/load?replace=sites", {"encoding": "cp1252"}, other)
    asked = await console.post("/models/remove", {"key": "sites"})
    assert (await api.get("/api/models/sites"))["rows"] == 1
    await console.confirm(asked)
    assert await api.items("/api/models") == []


async def test_a_token_is_shown_once_and_revoked_after_asking(console, api):
    made = await console.post("/tokens", {"name": "Warehouse", "scope": "read", "form": 1})
    [secret] = made.html.xpath("//@data-copy")
    assert secret not in (await console.get("/tokens")).body
    asked = await console.post("/tokens/2/revoke")
    assert (await api.using(secret).send("GET", "/api/forms/1/submissions")).status == 200
    assert "is revoked" in (await console.confirm(asked)).text
    assert "is revoked" not in (await console.get("/tokens")).text
    assert (await api.using(secret).send("GET", "/api/forms/1/submissions")).status == 401


async def test_lists_of_questions_show_no_markup(console):
    def file(name):
        rows = f"type|name|label\nselect_one yn|{name}|# **Safe** water?"
        return {"file": ("water.xlsx", xlsform(rows, choices="list_name|name|label\nyn|yes|**Yes**"))}

    await console.post("/forms/new", files=file("safe"))
    pages = [await console.get(f"/forms/2{page}") for page in ("", "/destinations/new")]
    for shown in (*pages, await console.post("/forms/2/versions", files=file("other"))):
        words = shown.text.partition("What the receiver gets")[0]  # a payload has the texts as they were written
        assert ("Safe water?" in words, "**" in words) == (True, False)
