import csv
import io
import json

import openpyxl
import pytest
from playwright.async_api import expect

from formrelay.base import exact_json
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.submissions import read_spreadsheet
from tests.console.submissions.editor import stored
from tests.support.api import VISITS
from tests.support.console import browser_page
from tests.support.example import make_revision

LIST = "/forms/1/submissions"


def numbers(shown):
    return [int(text.split()[1]) for text in shown.html.xpath("//tbody//a/span/text()")]


async def export(console, path=LIST, **query):
    shown = await console.get(path.replace("submissions", "export"), params=query | {"format": "csv"})
    assert shown.body.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(shown.body[1:], newline="")))


@pytest.mark.only_on("sqlite", "postgres")
async def test_the_list_is_newest_first_a_page_at_a_time_without_the_deleted(console, api, server):
    server.service.relay.search.seconds_per_call = 60
    assert "No submissions yet" in (await console.get(LIST)).text
    added = [await api.submit(note="x") for _ in range(53)]
    await api.delete(f"/api/submissions/{added[51]['id']}")
    first = await console.get(LIST)
    assert numbers(first) == [53, *range(51, 2, -1)]
    assert "52 submissions" in first.text
    second = await console.get(first.html.xpath("//a[@rel='next']/@href")[0])
    assert numbers(second) == [2, 1]
    assert not second.html.xpath("//a[@rel='next']")


@pytest.mark.only_on("sqlite", "postgres")
async def test_a_search_finds_words_in_any_case_and_script_and_only_in_answers(console, api, server):
    server.service.relay.search.seconds_per_call = 60
    form = await api.publish_example()
    guid = (await api.submit_example())["id"]
    await api.submit(
        form="site-inspection", inspector='ΟΔΟΣ Straße İZMİR 北京市 Rene\u0301 "q\\" O’Neil ' + "x " * 20000
    )
    first = ("ZOË", "zoe\u0308", "مغلق", "not SAFE", "kisumu wiring", "tiles", "31.50", "relevé", "TABLET-7", guid)
    second = ("οδος", "STRASSE", "izmir", "北京", "RENÉ", '"q\\"', "o'neil")
    neither = ("inspector", "kisumu izmir", "%", "digest", "\0")
    for searches, expected in ((first, [1]), (second, [2]), (neither, [])):
        for words in searches:
            assert numbers(await console.get(f"/forms/{form['id']}/submissions", params={"q": words})) == expected, (
                words
            )


async def test_a_fault_in_a_condition_is_marked_at_its_position(console, api):
    await api.submit(status="safe")
    shown = await console.get(LIST, params={"when": "status.safe AND <b>"})
    assert shown.status == 422
    assert "at position 17" in shown.text
    assert shown.html.findtext(".//mark") == "<"
    assert (await console.get("/forms/1/export", params={"when": "nothing"})).status == 422


async def test_a_filter_that_runs_out_of_time_says_how_far_it_got_and_goes_on(console, api, server, page):
    for status in ("unsafe", "safe", "safe", "unsafe", "safe"):
        await api.submit(status=status)
    server.service.relay.search.seconds_per_call = 0
    shown = await console.get(LIST, params={"when": "status.unsafe"})
    assert "No match so far Looked through the newest 1 submission, back to no. 5" in shown.text
    assert [row["respondent_id"] for row in await export(console, when="status.unsafe")] == ["4", "1"]

    await page.goto(LIST)
    await page.get_by_label("Condition").fill("status.unsafe")
    await page.keyboard.press("Enter")
    await expect(page.locator("#results [role=status]")).to_have_text("Looked through all 5 submissions.")
    await expect(page.locator("tbody a")).to_have_text(["No. 4", "No. 1"])


async def test_an_export_reads_back_as_the_same_answers(console, api, server):
    form = await api.publish_example()
    original = await stored(server, await api.submit_example())
    [row] = await export(console, f"/forms/{form['id']}/submissions")
    assert [row["respondent_id"], row["revision"], row.pop("evidence")] == ["1", "1", "relevé 1.txt"]
    assert row["submission_id"] == original.submission_id
    table = io.StringIO()
    csv.writer(table).writerows([row, row.values()])
    options = {"encoding": None, "date_order": None, "decimal_mark": None, "limits": Limits()}
    [(_, document, _)] = read_spreadsheet(table.getvalue().encode(), original.form, **options)
    again = make_revision(original.form, document)
    del original.answers["evidence"]
    assert exact_json.encode(again.answers) == exact_json.encode(original.answers).replace(b"\\r\\n", b"\\n")
    assert (again.key, again.submitted_at, again.by) == (original.key, original.submitted_at, original.by)


async def test_an_export_has_the_answers_of_older_versions_and_undeclared_ones(console, api):
    await api.submit(note="old", status="safe")
    kids = {"key": "kids", "type": "REPEAT", "text": "Kids", "questions": [VISITS["questions"][1] | {"key": "name"}]}
    await api.publish(questions=[VISITS["questions"][1] | {"key": "key"}, kids])
    result = {"key": "mine", "kids": [{"name": str(n)} for n in range(10)] + [{"age": 3}], "=extra": "kept"}
    await api.post("/api/forms/visits/submissions?from=surveyjs", result)
    new, old = await export(console)
    entries = [f"kids[{n}].name" for n in range(1, 11)]
    assert list(new)[3:] == [
        *("submission.key", "submitted_at", "by", "completed", "key"),
        *entries,
        *("kids[11].age", "'=extra", "note", "status"),
    ]
    assert (new["key"], new["kids[10].name"], new["kids[11].age"], new["'=extra"]) == ("mine", "9", "3", "kept")
    assert (old["note"], old["status"], old["key"]) == ("old", "safe", "")


@pytest.mark.parametrize(
    ("texts", "mark"),
    [
        (("=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1", "\t1", "\r1", "＝1", "-1.26 36.79", "+254700000000"), "'"),
        (("-5", "-1.50", "-1e3", 'a,"b"\r\nc', "1-2", "<b>"), ""),
    ],
)
async def test_formulas_are_exported_as_text_and_negative_numbers_as_numbers(console, api, texts, mark):
    for text in reversed(texts):
        await api.post("/api/forms/visits/submissions", {"answers": {"note": text}, "by": text})
    assert [(row["note"], row["by"]) for row in await export(console)] == [(mark + text,) * 2 for text in texts]


@pytest.mark.only_on("sqlite", "postgres")
async def test_an_exact_id_is_suggested_at_once_and_a_name_by_going_on_through_the_model(console, api, server):
    await api.publish_example()
    server.service.relay.search.seconds_per_call = 0

    async def suggest(words, after=""):
        query = {"version": 1, "question": "equipment", "q": words, "after": after}
        return json.loads((await console.get("/forms/site-inspection/choices", params=query)).body)

    for object_id in ("E1", "E2", "E3"):
        assert (await suggest(object_id))["found"][0][0] == object_id
    replies = [await suggest("PUMP")]
    while replies[-1]["continue_at"]:
        replies.append(await suggest("PUMP", replies[-1]["continue_at"]))
    assert [reply["looked_at"] for reply in replies] == [1, 1, 1, 0]
    assert [found for reply in replies for found in reply["found"]] == [["E3", "Water pump"]]


async def test_a_search_ignores_accents_and_finds_phrases_and_numbers(console, api, server):
    server.service.relay.search.seconds_per_call = 60
    for note in ("Thiès, north\n gutter", "gutter north of Łódź", "house No. 1 in THIES", "किताब 2"):
        await api.submit(note=note)
    searches = {"Thies": [3, 1], "thiès": [3, 1], "lodz": [2], "north gutter": [2, 1], "कताब": []}
    searches |= {'"north gutter"': [1], "“gutter north” lodz": [2], '"north': [2, 1], "No. 2": [2], "no.1": [1]}
    for words, expected in (searches | {"#4": [4], "No. 1": [3, 1]}).items():
        shown = await console.get(LIST, params={"q": words})
        assert numbers(shown) == expected, words
        assert shown.html.get_element_by_id("matches").text.split()[0] == str(len(expected))
    await api.publish_example()
    query = {"version": 1, "question": "equipment", "q": "wáter"}
    suggested = json.loads((await console.get("/forms/site-inspection/choices", params=query)).body)
    assert suggested["found"] == [["E3", "Water pump"]]


@pytest.mark.only_on("sqlite", "postgres")
async def test_the_list_is_sorted_and_filtered_by_the_time_of_submission(console, api, server):
    for day in (2, 3, 1, 2, 2, 4):
        await api.post("/api/forms/visits/submissions", {"answers": {}, "submitted_at": f"2026-03-0{day}"})
    server.service.relay.search.seconds_per_call = 60
    assert numbers(await console.get(LIST)) == [6, 2, 5, 4, 1, 3]
    assert numbers(await console.get(LIST, params={"after": 5})) == [4, 1, 3]
    period = {"since": "2026-03-02", "until": "2026-03-04"}
    shown = await console.get(LIST, params=period)
    assert (numbers(shown), "4 matches" in shown.text) == ([2, 5, 4, 1], True)
    assert [row["respondent_id"] for row in await export(console, **period)] == ["2", "5", "4", "1"]


async def test_matches_beyond_the_page_are_counted_and_dates_are_in_the_readers_zone(console, api, server):
    for number in range(60):
        sent = {"answers": {"note": "Thiès"}, "submitted_at": f"2026-03-01T{22 if number else 20}:00Z"}
        await api.post("/api/forms/visits/submissions", sent)
    server.service.relay.search.seconds_per_call = 60
    assert "60 matches" in (await console.get(LIST, params={"q": "thies"})).text
    server.service.relay.search.seconds_per_call = 0
    async with browser_page(server, timezone_id="Africa/Nairobi") as page:
        cookies = [{"name": each.key, "value": each.value, "url": server.url} for each in console.session.cookie_jar]
        await page.context.add_cookies(cookies)
        await page.goto(LIST)
        await page.get_by_label("Search").fill("thies")
        await page.get_by_label("Submitted from").fill("2026-03-02")
        await page.get_by_role("button", name="Find").click()
        await expect(page.locator("#matches")).to_have_text("59 matches", timeout=30_000)
        await expect(page.get_by_label("Submitted from")).to_have_value("2026-03-02")
        async with page.expect_download() as started:
            await page.get_by_role("link", name="Export matches as xlsx").click()
        download = await started.value
        assert download.suggested_filename == "visits.xlsx"
        assert openpyxl.load_workbook(io.BytesIO((await download.path()).read_bytes()))["visits"].max_row == 60
