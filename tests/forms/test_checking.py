import re

import pytest

from formrelay.base.errors import BadContent
from formrelay.base.exact_json import Number
from formrelay.forms.checking import AnswerChecker
from formrelay.forms.submission import read_edit, read_submission
from formrelay.forms.uploads import Upload
from tests.support.example import decoded, example_form, example_revision, find_object, make_form

FORM = example_form()
PHOTO = Upload.of("a.jpg", "image/jpeg", b"one")


def check(answers, *, parts=(), before=None, completed=True, was_completed=False):
    checker = AnswerChecker(FORM, find_object, parts, before)
    return checker.check(decoded(answers), completed=completed, was_completed=was_completed)


@pytest.mark.parametrize("blank", [None, "", " \n", [], {}])
def test_a_blank_is_no_answer_to_any_question(blank):
    assert check(dict.fromkeys(FORM.question_positions, blank)) == {}


def test_an_unticked_cell_is_no_answer_but_0_is_one():
    assert check({"rooms": {"kitchen": {"locked": False}, "store": {"area": 0}}}) == {"rooms": {"store": {"area": "0"}}}


@pytest.mark.parametrize("number", [Number("1.50"), Number("1e3"), "007", "-.5"])
def test_a_number_is_kept_as_it_was_written(number):
    assert check({"readings": {"temp": number}}) == {"readings": {"temp": str(number)}}


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ({"hazards": [{"other": "Wires"}, "fire"]}, {"hazards": ["fire", {"other": "Wires"}]}),
        ({"hazards": {"other": "Wires"}}, {"hazards": [{"other": "Wires"}]}),
        ({"hazards": [{"other": " "}]}, {"hazards": ["other"]}),
        ({"priorities": ["roof", "paint"]}, {"priorities": ["roof", "paint"]}),
        ({"defects": [{}, {"cost": 1}]}, {"defects": [{}, {"cost": "1"}]}),
    ],
)
def test_an_answer_has_one_stored_shape(given, stored):
    assert check(given) == stored


def test_a_lookup_copies_only_the_columns_that_it_names():
    stored = check({"site": "S-014", "equipment": ["E3"]})
    assert stored["site"]["values"] == {"id": "S-014", "name": "Kisumu depot", "region": "Nyanza"}
    assert stored["equipment"] == [{"id": "E3", "name": "Water pump", "values": {}}]


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([], "answers: expected an object"),
        ({"inspecter": "A"}, 'answers: there is no question "inspecter". Did you mean "inspector"?'),
        ({"cost": 1}, 'goes inside an entry of the repeat "defects"'),
        ({"status": "unsaef"}, 'answers.status: there is no option "unsaef". Did you mean "unsafe"?'),
        ({"status": ["safe"]}, "answers.status: expected text, but got a list"),
        ({"status": {"safe": "very"}}, 'the option "safe" takes no text'),
        ({"hazards": "fire"}, "answers.hazards: expected a list"),
        ({"hazards": ["fire", "fire"]}, '"fire" is in the list twice'),
        ({"priorities": ["roof", "roof"]}, '"roof" is in the list twice'),
        ({"upkeep": {"roof": "god"}}, 'answers.upkeep.roof: there is no column "god". Did you mean "good"?'),
        ({"inspector": True}, "answers.inspector: expected text"),
        ({"readings": {"temp": "1,5"}}, "answers.readings.temp: expected a number"),
        ({"readings": {"temp": "NaN"}}, "expected a number"),
        ({"readings": {"serviced": "2026-02-30"}}, "expected an ISO 8601 date"),
        ({"rooms": {"store": {"locked": "yes"}}}, "answers.rooms.store.locked: expected true or false"),
        ({"rooms": {"store": {"floor": "tiles"}}}, 'Did you mean "tile"?'),
        ({"hours": {"work": 7.5}}, "add up to 7.5, but must add up to 8"),
        ({"site": "S-999"}, 'the data model "sites" has no id "S-999"'),
        ({"equipment": ["E1", "E1"]}, "in the list twice"),
        ({"evidence": "a.jpg"}, 'the file "a.jpg" was not sent'),
        ({"evidence": {"name": "a", "base64": "?"}}, "this is not base64"),
        ({"evidence": {"base64": ""}}, 'the file has no "name"'),
        ({"defects": [{}, {"cost": "lots"}]}, "answers.defects[1].cost: expected a number"),
    ],
)
def test_a_wrong_answer_is_refused_with_its_place(answers, message):
    with pytest.raises(BadContent, match=re.escape(message)):
        check(answers)


def test_a_total_is_exact_and_binds_only_a_completed_submission():
    assert check({"hours": {"travel": "0.1", "work": "7.9"}})
    partial = check({"hours": {"work": 1}}, completed=False)
    with pytest.raises(BadContent, match="add up to 1"):
        check({}, before=partial)


def test_a_wrong_total_in_a_repeat_names_its_entry():
    hours = {"key": "hours", "type": "NUMERIC_ALLOCATION", "text": "?", "total": 8, "options": [{"key": "work"}]}
    days = {"key": "days", "type": "REPEAT", "text": "?", "questions": [hours]}
    checker = AnswerChecker(make_form({"key": "f", "name": "F", "questions": [days]}), find_object)
    with pytest.raises(BadContent, match=re.escape("answers.days[1].hours: the boxes add up to 7")):
        checker.check({"days": [{"hours": {"work": "8"}}, {"hours": {"work": "7"}}]}, completed=True)


def test_files_come_inline_or_as_parts():
    checker = AnswerChecker(FORM, find_object, [PHOTO])
    files = checker.check({"evidence": ["a.jpg", {"name": "b.txt", "base64": "dHdv\n"}]}, completed=True)["evidence"]
    assert [(file["type"], checker.uploads[file["id"]].read()) for file in files] == [
        ("image/jpeg", b"one"),
        ("text/plain", b"two"),
    ]


def test_a_part_is_never_dropped_silently():
    with pytest.raises(BadContent, match="no answer names it"):
        check({}, parts=[PHOTO])
    with pytest.raises(BadContent, match="Two different files"):
        check({"evidence": "a.jpg"}, parts=[PHOTO, Upload.of("a.jpg", "image/jpeg", b"two")])


def test_an_edit_replaces_the_questions_that_it_names_and_null_clears_one():
    before = example_revision().answers
    expected = before | {"readings": {"meter": "9"}}
    del expected["notes"]
    assert check({"readings": {"meter": "9"}, "notes": None}, before=before) == expected


def test_an_edit_checks_only_what_it_changes():
    before = {"readings": {"temp": "hot"}, "hours": {"work": "1"}, "priorities": ["roof", "roof"], "extra": "x"}
    edit = before | {"readings": {"temp": "hot", "meter": "9"}}
    assert check(edit, before=before, was_completed=True) == edit
    with pytest.raises(BadContent, match="expected a number"):
        check({"readings": {"temp": "cold"}}, before=before, was_completed=True)


def test_an_edit_cannot_turn_a_single_choice_into_a_list():
    with pytest.raises(BadContent, match="expected text"):
        check({"status": ["safe"]}, before={"status": "safe"})


def test_an_edit_keeps_the_copy_of_an_object_that_has_left_its_model():
    gone = {"id": "E0", "name": "Old pump", "values": {}}
    assert check({"equipment": ["E3", "E0"]}, before={"equipment": [gone]})["equipment"][1] == gone


def test_an_edit_tells_files_of_one_name_apart():
    files = [Upload.of("a.jpg", "image/jpeg", content).as_answer() for content in (b"one", b"two", b"three")]
    before = {"evidence": files}
    assert check({"evidence": ["a.jpg"] * 3}, before=before) == before
    by_link, by_size = {"name": "a.jpg", "url": f"/files/{files[1]['id']}"}, {"name": "a.jpg", "size": 5}
    assert check({"evidence": [by_link, by_size]}, before=before) == {"evidence": files[1:]}
    assert check({"evidence": "a.jpg"}, parts=[PHOTO], before=before) == {"evidence": files[:1]}


def test_only_the_answers_of_a_submission_are_required():
    submission = read_submission({"answers": {}})
    assert (submission.completed, submission.submitted_at, submission.form_version) == (True, None, None)
    assert read_edit({}).completed is None


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"complete": True}, 'Did you mean "completed"?'),
        ({"completed": "no"}, "completed: expected true or false"),
        ({"submitted_at": "03/04/2026"}, "is not an ISO 8601 time"),
        ({"form_version": 1.5}, "form_version: expected a whole number"),
    ],
)
def test_a_wrong_envelope_is_refused_with_its_place(members, message):
    with pytest.raises(BadContent, match=re.escape(message)):
        read_submission(decoded({"answers": {}} | members))
