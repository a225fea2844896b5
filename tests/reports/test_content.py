from formrelay.forms.selection import select
from formrelay.reports.content import Attachment, Pair, Table, build_report
from tests.support.example import make_form
from tests.support.payloads import example
from tests.support.pictures import stored


def blocks(revision):
    return {block.key: block for block in build_report(revision).blocks}


def test_the_head_names_the_form_the_label_and_the_time():
    report = build_report(example(completed=False, number=2, modified_at=1_772_525_700_000))
    assert (report.title, report.label) == ("Site inspection", "Kisumu depot: Not safe")
    facts = {fact.name: fact.value for fact in report.facts}
    assert (facts["Submitted"], facts["Edited"]) == ("2 Mar 2026, 08:15 UTC", "3 Mar 2026, 08:15 UTC")
    assert facts["Status"] == "Partial"


def test_each_answer_reads_as_a_person_would_say_it():
    shown = blocks(example())
    assert list(shown) == [question.key for question in example().form.questions]
    assert shown["gear"].kind == "unanswered"
    assert shown["site"].texts == ["Kisumu depot"]
    assert shown["hazards"].texts == ["Fire", "Other: Loose wiring"]
    assert shown["priorities"].texts == ["Roof", "Paint"]
    assert shown["upkeep"].pairs == [Pair("Roof", "Poor"), Pair("Walls", "Good")]
    rows = [["Kitchen", "12", "Tiles", "Yes"], ["Store", "4.5", "", ""]]
    assert shown["rooms"].table == Table(["Area (m²)", "Floor", "Locked"], rows)
    entries = [[block.texts for block in entry] for entry in shown["defects"].entries]
    assert entries == [[["North gutter"], ["120"]], [["Door"], ()]]


def test_an_undeclared_answer_comes_last():
    last = build_report(example(answers={"extra": "kept"})).blocks[-1]
    assert (last.question, last.texts) == ("extra", ["kept"])


def test_a_selection_shows_nothing_else():
    report = build_report(select(example(), ["status"]))
    assert (report.label, [block.key for block in report.blocks]) == (": Not safe", ["status"])


def test_only_a_stored_picture_is_a_photo_and_only_a_web_address_is_a_link():
    named = {"name": "a.jpg", "type": None, "size": None}
    files = [stored("A.JPG", None), stored("a.svg", "image/svg+xml"), named | {"url": "javascript:x"}, named]
    assert blocks(example(answers={"evidence": files}))["evidence"].files == [
        Attachment("A.JPG", "2 kB", "A.JPG", photo=True),
        Attachment("a.svg", "2 kB", "a.svg"),
        Attachment("a.jpg", "kept by another service"),
        Attachment("a.jpg", "not received"),
    ]


def test_empty_entries_of_a_long_repeat_stop_listing_their_questions():
    entries = blocks(example(answers={"defects": [{}] * 5000 + [{"place": "Door"}]}))["defects"].entries
    assert sum(map(len, entries)) <= 2001
    assert entries[-1][0].texts == ["Door"]


def test_a_vast_and_sparse_matrix_lists_its_answered_cells():
    parts = [{"key": f"k{number}"} for number in range(300)]
    question = {"key": "grid", "type": "MATRIX", "text": "Grid", "options": parts, "columns": parts}
    form = make_form({"key": "vast", "name": "Vast", "questions": [question]})
    diagonal = {part["key"]: {part["key"]: "x"} for part in parts}
    pairs = blocks(example(form=form, answers={"grid": diagonal}))["grid"].pairs
    assert (len(pairs), pairs[1]) == (300, Pair("k1, k1", "x"))
