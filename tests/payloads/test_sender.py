import json
import tracemalloc
from urllib.parse import parse_qsl

import pytest
from lxml import etree

from formrelay.base.errors import BadContent, TooLarge
from formrelay.base.limits import MIB, Limits
from formrelay.forms.checking import AnswerChecker
from formrelay.payloads.made_up import made_up_revision
from formrelay.payloads.options import PayloadOptions
from formrelay.payloads.sender import build_payload
from formrelay.payloads.simple import simple_answers
from formrelay.payloads.trigger import trigger_query
from tests.support.example import decoded, example_form, make_form
from tests.support.payloads import NamedLinks, body, example, payload

EDITED = {"number": 3, "modified_at": 1_772_525_700_999, "modified_by": "a+b@example.org"}
SHAPES = [{"data": "compact"}, {"data": "full"}, {"data": "simple"}, {"format": "xml", "data": "full"}]


def fields(answers, key, **options):
    response = payload(example(answers=answers), **options)["Response"]
    return next(question["Fields"] for question in response if question["CustomQuestionID"] == key)


def test_latest_is_version_2():
    assert body(example(), version="latest") == body(example(), version=2)


def test_an_edited_revision_says_when_and_by_whom():
    respondent = payload(example(completed=False, **EDITED), "modified")["Respondent"]
    assert list(respondent.values())[-3:] == [3, "2026-03-03T08:15:00Z", "a+b@example.org"]
    assert respondent["Completed"] == 0


@pytest.mark.parametrize(("version", "last"), [(1, ["ModifiedBy", "rbrLink"]), (2, ["rbrLink", "rbrPdfLink"])])
def test_report_links_come_last(version, last):
    assert list(payload(example(), version=version, rbr_link=True)["Respondent"])[-2:] == last


@pytest.mark.parametrize(("data", "answers"), [("full", {"Response": []}), ("simple", {"Answers": {}})])
def test_deleted_carries_nothing_that_was_answered(data, answers):
    respondent = payload(example(**EDITED))["Respondent"] | {"ResponseLabel": "", "SubmittedBy": None}
    expected = {"Version": 2, "Event": "deleted", "Respondent": respondent} | answers
    assert payload(example(**EDITED), "deleted", data=data, rbr_link=True) == expected
    assert payload(example(answers={}, deleted=True, **EDITED), "deleted", data=data) == expected


@pytest.mark.parametrize("shape", SHAPES)
def test_only_keeps_other_answers_out_of_the_label_too(shape):
    sent = body(example(), only=("status", "cost"), **shape).decode()
    assert all(text in sent for text in (": Not safe", "120"))
    assert not any(text in sent for text in ("Kisumu", "Zoë", "gutter", "inspector"))


def test_simple_is_refused_as_xml():
    with pytest.raises(BadContent, match="JSON only"):
        body(example(), format="xml", data="simple")


def test_a_file_is_a_link_of_ours_a_link_passed_on_or_its_name():
    file = {"name": "a.jpg", "type": "image/jpeg", "size": 5}
    answers = {"evidence": [file | {"id": "f1"}, file | {"url": "https://example.org/a"}, file]}
    links = [("https://relay.example/files/f1", 5), ("https://example.org/a", 5)]
    assert [(each["Value"], each["FileSize"]) for each in fields(answers, "evidence")] == [*links, ("a.jpg", None)]
    shown = payload(example(answers=answers), data="simple")["Answers"]["evidence"]
    assert [(each["url"], each["size"]) for each in shown] == [*links, (None, None)]


@pytest.mark.parametrize(
    ("key", "nulls"),
    [("evidence", ["ContentType", "FileSize", "OriginalFilename"]), ("equipment", ["DataModelID", "Object"])],
)
def test_with_no_file_or_object_full_has_one_field_of_nulls(key, nulls):
    [field] = fields({}, key, data="full")
    assert list(field.items())[7:] == [(name, None) for name in nulls]


def test_what_the_form_lacks_comes_last_with_the_number_0():
    response = payload(example(answers={"extra": "x", "status": "gone"}))["Response"]
    assert [(each["QuestionID"], each["QuestionText"], each["Fields"][0]["AnswerID"]) for each in response] == [
        (3, "Overall status", 0),
        (0, "extra", 0),
    ]


@pytest.mark.parametrize(
    ("stored", "sent"), [("1.50", "1.50"), ("1e3", "1e3"), ("-0", "-0"), ("007", '"007"'), ("lots", '"lots"')]
)
def test_simple_writes_a_number_as_it_was_written(stored, sent):
    answers = {"inspector": stored, "defects": [{"cost": stored}]}
    ending = f'"Answers":{{"inspector":"{stored}","defects":[{{"cost":{sent}}}]}}}}'
    assert body(example(answers=answers), data="simple").decode().endswith(ending)


def test_xml_keeps_every_character_that_it_can_hold():
    document = etree.fromstring(body(example(answers={"notes": " a\r\n\t\x00\x1b\uffff\x85]]>&🔒 "}), format="xml"))
    assert document.findtext(".//Value") == " a\r\n\t\ufffd\ufffd\ufffd\x85]]>&🔒 "


@pytest.mark.parametrize("shape", SHAPES)
def test_a_payload_may_reach_the_limit_but_not_pass_it(shape):
    whole = body(example(), **shape)
    arguments = (example(), "created", PayloadOptions(**shape), NamedLinks())
    assert build_payload(*arguments, Limits(payload_bytes=len(whole))) == whole
    with pytest.raises(TooLarge, match="--max-payload-bytes"):
        build_payload(*arguments, Limits(payload_bytes=len(whole) - 1))


@pytest.mark.parametrize("kind", ["json", "xml"])
def test_a_vast_payload_is_refused_without_being_held(kind):
    parts = [{"key": f"k{number}"} for number in range(3000)]
    question = {"key": "grid", "type": "MATRIX", "text": "Nine million cells", "options": parts, "columns": parts}
    revision = example(form=make_form({"key": "vast", "name": "Vast", "questions": [question]}), answers={})
    options = PayloadOptions(format=kind, data="full")
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge):
            build_payload(revision, "created", options, NamedLinks(), Limits(payload_bytes=MIB))
        assert tracemalloc.get_traced_memory()[1] < 4 * MIB
    finally:
        tracemalloc.stop()


def test_made_up_answers_would_pass_as_a_real_submission():
    form = example_form()
    revision = made_up_revision(form, 1, 0)
    left_out = dict.fromkeys(("site", "equipment", "evidence"))
    given = decoded(simple_answers(form, revision.answers, NamedLinks()) | left_out)
    checked = AnswerChecker(form, lambda question, wanted: None).check(given, completed=True)
    assert checked == {key: value for key, value in revision.answers.items() if key not in left_out}
    assert json.loads(body(revision))["Respondent"]["RespondentID"] == 0


def test_a_trigger_for_created_says_who_submitted():
    assert trigger_query(example(key="a b&c=é/#", **EDITED), "created") == (
        "event=created&submissionid=00000000-0000-0000-0000-000000000000&surveyid=1&revision=3"
        "&externalid=site-inspection&customid=a%20b%26c%3D%C3%A9%2F%23"
        "&createdon=2026-03-02T08%3A15%3A00Z&createdby=tablet-7"
    )


@pytest.mark.parametrize(
    ("event", "changes", "when", "who"),
    [
        ("modified", EDITED, "2026-03-03T08:15:00Z", "a+b@example.org"),
        ("deleted", EDITED, "2026-03-03T08:15:00Z", "a+b@example.org"),
        ("deleted", {}, "2026-03-02T08:15:00Z", ""),
    ],
)
def test_other_triggers_say_who_changed_it(event, changes, when, who):
    parameters = parse_qsl(trigger_query(example(key=None, **changes), event), keep_blank_values=True)
    assert parameters[5:] == [("customid", ""), ("modifiedon", when), ("modifiedby", who)]
