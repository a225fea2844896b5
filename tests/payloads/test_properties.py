import json

from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from formrelay.forms.checking import AnswerChecker
from formrelay.payloads.made_up import made_up_revision
from formrelay.payloads.simple import simple_answers
from tests.support.example import decoded
from tests.support.generated import forms, revisions
from tests.support.payloads import NamedLinks, OpaqueLinks, body, json_schema, payload, xml_schema

any_revision = revisions(untidy=True)
settings = st.fixed_dictionaries(
    {
        "event": st.sampled_from(["created", "modified", "deleted"]),
        "data": st.sampled_from(["compact", "full"]),
        "version": st.sampled_from([1, 2]),
        "rbr_link": st.booleans(),
    }
)


def in_xml(character):
    allowed = character in "\t\n\r" or (character >= " " and character not in "\ufffe\uffff")
    return character if allowed else "\ufffd"


def from_json(name, value):
    if isinstance(value, dict):
        return name, [from_json(*member) for member in value.items() if member[1] is not None]
    if isinstance(value, list):
        return name, [from_json({"Response": "Question", "Fields": "Field"}[name], item) for item in value] or ""
    return name, json.dumps(value) if isinstance(value, bool) else "".join(map(in_xml, value))


def from_xml(element):
    return element.tag, [from_xml(child) for child in element] or element.text or ""


@given(any_revision, settings)
def test_json_and_xml_carry_the_same_data_and_both_are_valid(revision, settings):
    as_json, as_xml = body(revision, **settings), etree.fromstring(body(revision, format="xml", **settings))
    assert from_xml(as_xml) == from_json("Submission", json.loads(as_json, parse_int=str, parse_float=str))
    json_schema(settings["version"]).validate(json.loads(as_json))
    xml_schema(settings["version"]).assertValid(as_xml)


@given(any_revision, settings)
def test_simple_is_valid(revision, settings):
    json_schema(settings["version"]).validate(payload(revision, **settings | {"data": "simple"}))


@given(any_revision)
def test_compact_is_full_without_the_unanswered(revision):
    full = payload(revision, data="full")
    for question in full["Response"]:
        question["Fields"] = [field for field in question["Fields"] if field["HasResponse"]]
    full["Response"] = [question for question in full["Response"] if question["Fields"]]
    assert payload(revision, data="compact") == full


@given(any_revision)
def test_version_2_adds_only_the_file_keys_and_the_pdf_link(revision):
    newer = payload(revision, data="full", version=2, rbr_link=True)
    del newer["Respondent"]["rbrPdfLink"]
    for question in newer["Response"]:
        for field in question["Fields"] if question["QuestionType"] == "FILE_UPLOAD" else ():
            del field["ContentType"], field["FileSize"], field["OriginalFilename"]
    assert payload(revision, data="full", version=1, rbr_link=True) == newer | {"Version": 1}


@given(any_revision, st.sampled_from([NamedLinks(), OpaqueLinks()]))
def test_simple_answers_sent_back_as_an_edit_change_nothing(revision, links):
    checker = AnswerChecker(revision.form, lambda question, wanted: None, before=revision.answers)
    shown = decoded(simple_answers(revision.form, revision.answers, links))
    assert checker.check(shown, completed=True, was_completed=True) == revision.answers
    assert checker.uploads == {}


@given(forms())
def test_a_made_up_revision_answers_every_question(form):
    document = payload(made_up_revision(form, 7, 1_772_439_300_000))
    json_schema(2).validate(document)
    assert (document["Respondent"]["RespondentID"], document["Respondent"]["SurveyID"]) == (0, 7)
    listed = [question.key for question in form.reading_order if question.type != "REPEAT"]
    assert [question["CustomQuestionID"] for question in document["Response"]] == listed
