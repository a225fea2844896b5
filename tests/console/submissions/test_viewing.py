from tests.support.api import VISITS
from tests.support.console import EMAIL, Console

MARKUP = '"><i id=x>=1+1</i></textarea></option>'


def changes(shown):
    return [" ".join(" ".join(change.itertext()).split()) for change in shown.html.find_class("change")]


async def test_the_history_shows_what_each_revision_changed_and_any_revision_opens(console, api):
    await api.publish_example()
    submission = await api.submit_example()
    answers = {"readings": {"temp": 20, "serviced": "2025-11-30"}, "weather": None, "defects": [{"place": "Door"}]}
    edit = {"answers": answers, "completed": False, "by": "clerk", "comment": "Misread"}
    await api.patch(f"/api/submissions/{submission['id']}", edit)
    shown = await console.get(f"/submissions/{submission['id']}")
    assert "by clerk Misread" in shown.text
    assert changes(shown) == [
        "Weather Before Rain After No answer",
        "Readings Before Temperature (°C) 31.50 After Temperature (°C) 20",
        "Defects 1 (removed) Before Where? North gutter Cost to mend 120 After No answer",
        "Status Before Complete After Partial",
    ]
    first = await console.get(f"/submissions/{submission['id']}?revision=1")
    assert "This is revision 1 of 2" in first.text
    assert "31.50" in first.html.get_element_by_id("answers").text_content()


async def test_a_long_history_goes_on_over_pages(console, api):
    submission = await api.submit(note="0")
    for number in range(1, 13):
        await api.edit(submission, note=str(number))
    shown = await console.get(f"/submissions/{submission['id']}")
    earlier = await console.get(shown.html.xpath("//a[contains(., 'and earlier')]/@href")[0])
    assert changes(shown) + changes(earlier) == [f"Note Before {n - 1} After {n}" for n in range(12, 0, -1)]


async def test_a_submission_links_to_its_deliveries_and_its_other_shapes(console, api, receiver, server):
    await api.add_destination(receiver.url)
    submission = await api.post("/api/forms/visits/submissions?from=surveyjs", {"note": "Leaking"})
    await receiver.wait_for(1)
    await server.until_idle()
    shown = await console.get(f"/submissions/{submission['id']}")
    assert f"Created, revision 1 Delivered {receiver.url}" in shown.text
    links = {link.text: link.get("href") for link in shown.html.iter("a")}
    assert links["Created, revision 1"] == f"/deliveries/{receiver.requests[0].id}"
    for name in ("Page", "JSON", "XML", "Simple JSON", "Original record"):
        assert "Leaking" in (await console.get(links[name])).body
    assert (await console.get(links["PDF"])).body.startswith("%PDF")


async def test_deleting_asks_first_and_tells_the_destinations_who_did_it(console, api, receiver):
    await api.add_destination(receiver.url)
    path = f"/submissions/{(await api.submit(note='x'))['id']}"
    await receiver.wait_for(1)
    assert "Delete submission 1?" in (await console.post(f"{path}/delete")).text
    assert (await console.get(path)).status == 200
    assert "Submission 1 is deleted." in (await console.post(f"{path}/delete", {"confirmed": "yes"})).text
    assert (await console.get(path)).status == 404
    deleted = (await receiver.wait_for(2))[1].json
    assert (deleted["Event"], deleted["Respondent"]["ModifiedBy"]) == ("deleted", EMAIL)


async def test_markup_stays_text_on_every_page(console, api):
    options = [{"key": MARKUP, "other": True}]
    questions = [
        {"key": MARKUP, "type": "MULTI_LINE", "text": MARKUP},
        {"key": "menu", "type": "DROPDOWN", "text": MARKUP, "options": options},
        {"key": "grid", "type": "MATRIX", "text": MARKUP, "options": [{"key": MARKUP}], "columns": [{"key": MARKUP}]},
        VISITS["questions"][2],
    ]
    await api.publish(name=MARKUP, label="{menu}", questions=questions)
    answers = {
        MARKUP: MARKUP,
        "menu": {MARKUP: MARKUP},
        "grid": {MARKUP: {MARKUP: MARKUP}},
        "photo": {"name": MARKUP, "base64": "YQ=="},
    }
    submission = await api.post("/api/forms/visits/submissions", {"key": MARKUP, "by": MARKUP, "answers": {}})
    await api.patch(f"/api/submissions/{submission['id']}", {"answers": answers, "by": MARKUP, "comment": MARKUP})
    for path, query in (
        ("/forms/1/submissions", {"q": MARKUP}),
        ("/forms/1/submissions", {"when": MARKUP}),
        (f"/submissions/{submission['id']}", {}),
        (f"/submissions/{submission['id']}/edit", {}),
    ):
        shown = await console.get(path, params=query)
        assert MARKUP in shown.text
        assert not shown.html.xpath("//i")


async def test_another_owner_finds_nothing_and_changes_nothing(api, server):
    submission = await api.post("/api/forms/visits/submissions?from=surveyjs", {"note": "private"})
    one = f"/submissions/{submission['id']}"
    pages = [one + rest for rest in ("", "/edit", "/report", "/report.pdf", "/payload", "/original")]
    pages += [f"/forms/1/{rest}" for rest in ("submissions", "export", "submissions/new", "submissions/count")]
    await server.new_owner("other@example.org")
    async with Console(server) as other:
        await other.welcome("other@example.org")
        replies = [await other.get(path) for path in (*pages, "/forms/1/choices?version=1&question=status")]
        replies.append(await other.post(f"{one}/edit", {"revision": 1, "a.note": "mine"}, files={}))
        replies.append(await other.post("/forms/1/submissions/new", {"version": 1}, files={}))
        replies.append(await other.post(f"{one}/delete", {"confirmed": "yes"}))
    assert {reply.status for reply in replies} == {404}
    assert [each["revision"] for each in await api.items("/api/forms/visits/submissions")] == [1]
