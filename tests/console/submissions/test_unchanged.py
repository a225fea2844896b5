"""What a person does not touch comes back from a real browser exactly as it was."""

import json

from tests.console.submissions.editor import NO_CHANGE, control, field, open_editor, press, save, stored
from tests.support.samples import is_form, sample

AWKWARD = [
    "\nstarts with a line end",
    "crlf\r\nlf\ncr\rend\n",
    "nul\0here",
    "  spaces  ",
    "\ufeff\u2028\x85\x1b\t",
    '</textarea><script>alert(1)</script>&amp;"',
    "e\u0301 %41+ " + "long " * 30,
]
VALUES = {
    "number": ["31.50", "007", "1e3", " 5 ", "about 3", "4\n5"],
    "date": ["2026-03-02", "20260302", "2026-02-30", "0001-01-01", "soon\r\n"],
    "time": ["11:15", "11:15:00", "11:15:00.000+03:00", "11:15:00.120Z", "11:15:00.123456", "24:00", "11:15-0330"],
    "datetime": ["2026-03-02T11:15:00", "2026-03-02T11:15:00.500+03", "2026-03-02 11:15", "2026-03-02", "x"],
    "geo": ["-1.26 36.79 0.0 5.0", "nowhere "],
    "text": AWKWARD,
}
CHOICES = [{"key": "a"}, {"key": "b c\n%"}, {"key": "other", "other": True}]
UNTIDY_FORM = {
    "key": "untidy",
    "name": "Untidy",
    "questions": [
        {
            "key": "all",
            "type": "REPEAT",
            "text": "All",
            "questions": [
                {"key": "note", "type": "SINGLE_LINE", "text": "Note"},
                {"key": "story", "type": "MULTI_LINE", "text": "Story"},
                *({"key": kind, "type": "SINGLE_LINE", "text": kind, "input": kind} for kind in VALUES),
                {"key": "one", "type": "PICK_ONE", "text": "One", "options": CHOICES},
                {"key": "menu", "type": "DROPDOWN", "text": "Menu", "options": CHOICES},
                {"key": 'odd "key".\0', "type": "CHECKBOX", "text": "Many", "options": CHOICES},
                {"key": "rank", "type": "RANKING", "text": "Rank", "options": [{"key": "a"}, {"key": "b"}]},
                {"key": "scale", "type": "RATE_SCALE", "text": "Scale", "columns": [{"key": "1"}, {"key": "2"}]},
                {"key": "file", "type": "FILE_UPLOAD", "text": "File"},
                {
                    "key": "grid",
                    "type": "MATRIX",
                    "text": "Grid",
                    "options": [{"key": "row"}],
                    "columns": [
                        {"key": "tick", "input": "checkbox"},
                        {"key": "list", "input": "listbox", "options": CHOICES},
                    ],
                },
            ],
        }
    ],
}
UNTIDY_RESULT = {
    "undeclared\n": "top\r\nlevel",
    "all": [
        *({kind: value} for kind, values in VALUES.items() for value in values),
        *({"story": text, "one": "other", "one-Comment": text} for text in AWKWARD),
        {},
        {"one": ["a", "b c\n%"], "menu": "unlisted\r", 'odd "key".\0': ["zz", "a", "*"], "extra": "kept\0"},
        {"menu": {"value": "a", "comment": "typed\r\n"}, "rank": ["unlisted", "b"], "scale": "9"},
        {"grid": {"row": {"tick": "maybe", "list": ["b c\n%", "x"], "more": "text"}, "lost": {"tick": True}}},
        {
            "file": [
                {"name": "a\r\n.txt", "content": "data:text/plain;base64,YQ=="},
                {"name": "b", "content": "ftp://x"},
            ]
        },
    ],
}


async def assert_saves_unchanged(page, api, submission):
    before = await api.get(f"/api/submissions/{submission['id']}")
    await open_editor(page, submission)
    assert await save(page) == NO_CHANGE
    assert await api.get(f"/api/submissions/{submission['id']}") == before


async def public_samples(api):
    async def post(form, query="", **options):
        return await api.send("POST", f"/api/forms/{form['id']}/submissions{query}", **options)

    for folder in sorted(sample("").glob("*-pairs/*")):
        for path in sorted(path for path in folder.glob("*.xml") if not is_form(path)):
            # A form of its own for each, since some are edits or repeats of others.
            form = await api.publish_file(next(filter(is_form, folder.iterdir())), key=f"{folder.name} {path.name}")
            yield await post(form, data=path.read_bytes(), headers={"Content-Type": "application/xml"})
    for folder in sorted(sample("kobo-json").iterdir()):
        form = await api.publish_file(folder / "asset.json")
        for record in json.loads((folder / "data.json").read_bytes())["results"]:
            yield await post(form, "?from=kobo", json=record)
    form = await api.publish_file(sample("surveyjs/all_types/test_survey_schema.json"))
    yield await post(form, "?from=surveyjs", data=sample("surveyjs/all_types/test_survey_form.json").read_bytes())


async def test_saving_any_public_sample_unchanged_makes_no_revision(page, api):
    replies = [reply async for reply in public_samples(api)]
    assert len(replies) > 20
    for reply in replies:
        assert reply.status == 201, reply.body
        await assert_saves_unchanged(page, api, reply.json)


async def test_the_example_and_untidy_answers_outlast_saving_and_a_change_beside_them(page, api, server):
    await api.publish_example()
    await assert_saves_unchanged(page, api, await api.submit_example())

    await api.publish(UNTIDY_FORM)
    submission = await api.post("/api/forms/untidy/submissions?from=surveyjs", UNTIDY_RESULT)
    await assert_saves_unchanged(page, api, submission)

    expected = (await stored(server, submission)).answers
    await open_editor(page, submission)
    await press(page, control(page, "all").locator("> .buttons button"))
    await page.keyboard.type("new")
    await field(page, "all.1.note").fill("changed")
    assert await save(page) == "Saved as revision 2."
    expected["all"] = [{"note": "changed", **expected["all"][0]}, *expected["all"][1:], {"note": "new"}]
    assert json.dumps((await stored(server, submission)).answers) == json.dumps(expected)
