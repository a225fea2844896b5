import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from formrelay.base.errors import BadContent
from formrelay.formats.record import record_fingerprint
from formrelay.formats.surveyjs import read_result
from formrelay.forms.answers import files_in
from formrelay.forms.fields import flatten
from tests.formats.surveyjs.surveys import element, publish, survey
from tests.support.example import decoded, example_form
from tests.support.samples import sample

OTHER = {"choices": ["a", "b"], "showOtherItem": True}


def read(form, result):
    record = read_result(decoded(result), form)
    assert msgspec.json.decode(msgspec.json.encode(record.answers)) == record.answers
    return record


def leaves(value):
    if isinstance(value, dict | list):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item)]
    return [value]


def shown(form, answers):
    """For each top-level key, the values and the chosen keys that its fields show."""
    texts = {}
    for item in flatten(form, answers):
        key = item.entries[0][0].key if item.entries else item.question.key
        for field in item.fields:
            parts = [part.key for part in (field.option, field.column, field.cell_option) if part]
            texts.setdefault(key, []).extend([field.value, *parts, *leaves(field.file or {})])
    return texts


def test_every_answer_of_the_public_sample_shows_in_a_declared_field():
    form = publish(json.loads(sample("surveyjs/all_types/test_survey_schema.json").read_bytes()))
    result = json.loads(sample("surveyjs/all_types/test_survey_form.json").read_bytes())
    record = read(form, result)
    texts = shown(form, record.answers)
    assert texts.keys() == result.keys() <= form.by_key.keys()
    for key, value in result.items():
        assert {str(leaf) for leaf in leaves(value) if not str(leaf).startswith("data:")} <= set(texts[key])
    assert [(each.name, each.read()[:4]) for each in record.uploads] == [
        ("signature.png", b"\x89PNG"),
        ("resume.pdf", b"%PDF"),
        ("cover_letter.docx", b"PK\x03\x04"),
    ]
    fields = [field for item in flatten(form, record.answers) for field in item.fields]
    assert all(part.id for field in fields for part in (field.option, field.column) if part)


@pytest.mark.parametrize(
    ("question", "value", "stored"),
    [
        (element("text"), 0, "0"),
        (element("expression"), False, "false"),
        (element("boolean"), False, "false"),
        (element("boolean", valueTrue="agreed"), "agreed", "agreed"),
        (element("radiogroup", choices=[1.0, 2]), 1, "1"),
        (element("radiogroup", **OTHER), "gone", "gone"),
        (element("radiogroup", **OTHER, storeOthersAsComment=False), "mine", {"other": "mine"}),
        (element("radiogroup", **OTHER), {"value": "a", "comment": "why"}, {"a": "why"}),
        (element("checkbox", **OTHER), ["gone", "b", "a", "a"], ["a", "b", "gone"]),
        (element("checkbox", **OTHER, valuePropertyName="car"), [{"car": "b"}, {"car": "x"}], ["b", {"other": "x"}]),
        (element("checkbox", **OTHER, storeOthersAsComment=False), ["x", "y"], [{"other": "x"}, "y"]),
        (element("imagepicker", choices=["a", "b"], multiSelect=True), ["b"], ["b"]),
        (element("ranking", choices=["a", "b"]), ["b", "a"], ["b", "a"]),
        (element("slider", sliderType="range"), [5, 9], {"from": "5", "to": "9"}),
        (element("matrix", rows=["r"], columns=[1, 2]), {"r": 2, "s": None}, {"r": "2"}),
        (element("matrix", rows=["r"], columns=[1, 2], cellType="checkbox"), {"r": [2]}, {"r": {"2": True}}),
        (
            element("matrixdropdown", rows=["r"], columns=[{"name": "c", **OTHER}]),
            {"r": {"new": 1, "c-Comment": "mine", "c": "other"}},
            {"r": {"c": {"other": "mine"}, "new": "1"}},
        ),
        (element("matrixdynamic", columns=[{"name": "c"}]), [{}, None, {"c": 1}], [{}, {}, {"c": "1"}]),
        (element("tagbox", choicesByUrl={}), ["KE", "SN"], "KE; SN"),
        (element("my-address"), {"street": "High St", "no": 7}, '{"street":"High St","no":7}'),
    ],
)
def test_a_value_takes_the_stored_shape_of_its_question(question, value, stored):
    assert read(survey(question), {"q": value}).answers == {"q": stored}


def test_a_comment_is_the_text_of_other_or_else_an_answer_of_its_own():
    form = survey(element("checkbox", **OTHER))
    assert read(form, {"q-Comment": "mine", "q": ["other", "a"]}).answers == {"q": ["a", {"other": "mine"}]}
    assert read(form, {"q-Comment": "note", "q": ["a"]}).answers == {"q": ["a"], "q-Comment": "note"}


def test_with_a_comment_area_the_text_of_other_comes_in_place_of_the_choice():
    form = survey(element("radiogroup", **OTHER, showCommentArea=True))
    assert read(form, {"q": "mine", "q-Comment": "note"}).answers == {"q": {"other": "mine"}, "q-Comment": "note"}


def test_the_survey_can_turn_off_other_as_comment_for_all_its_questions():
    form = survey(element("dropdown", **OTHER), storeOthersAsComment=False)
    assert read(form, {"q": "mine"}).answers == {"q": {"other": "mine"}}


def test_undeclared_answers_come_last_and_empty_ones_not_at_all():
    answers = read(survey(element("text")), {"utm": 7, "none": None, "blank": " ", "list": [], "q": "a"}).answers
    assert list(answers.items()) == [("q", "a"), ("utm", "7")]


def test_a_name_that_stands_in_several_repeats_gets_a_key_of_its_own_in_each():
    name, age = element("text", "name"), element("text", "age")
    form = survey(
        element("paneldynamic", "kids", templateElements=[name, age]),
        element("paneldynamic", "pets", templateElements=[age]),
        name,
    )
    assert read(form, {"name": "A", "kids": [{"name": "B", "age": 3}], "pets": [{"age": 4}]}).answers == {
        "kids": [{"kids/name": "B", "age": "3"}],
        "pets": [{"pets/age": "4"}],
        "name": "A",
    }


def test_a_checkbox_a_matrix_and_a_panel_can_fill_one_list_between_them():
    total = {"name": "km", "cellType": "text", "totalType": "sum"}
    form = survey(
        element("checkbox", "a", valueName="cars", valuePropertyName="make", choices=["x"]),
        element("matrixdynamic", "b", valueName="cars", columns=[total]),
        element("paneldynamic", "c", valueName="cars", templateElements=[element("comment", "note")]),
    )
    result = {"cars": [{"make": "x", "km": "5", "note": "n"}], "cars-total": {"km": "5"}}
    assert read(form, result).answers == result
    assert list(form.by_key) == ["cars", "make", "km", "note", "cars-total"]


def test_a_data_url_is_an_upload_and_a_link_is_passed_on():
    form = survey(element("file"))
    link = "https://example.org/my%20roof.jpg?v=1"
    record = read(form, {"q": [{"name": "a.txt", "content": "data:text/plain;base64,aGk"}, link]})
    [upload] = record.uploads
    assert (upload.name, upload.type, upload.read()) == ("a.txt", "text/plain", b"hi")
    assert files_in(form, record.answers) == [
        upload.as_answer(),
        {"name": "my roof.jpg", "type": None, "size": None, "url": link},
    ]


@pytest.mark.parametrize("content", ["data:image/png;base64,@@@", "javascript:alert(1)"])
def test_content_that_is_neither_a_file_nor_a_web_link_is_kept_as_text(content):
    answers = read(survey(element("file")), {"q": [{"name": "a", "content": content}]}).answers
    assert answers["q"] == [{"name": "a", "type": None, "size": None}]
    assert content in answers["q-details"]


def test_results_that_differ_only_in_a_signature_are_not_the_same_record():
    form = survey(element("signaturepad"))
    first, again, other = (record_fingerprint(read(form, {"q": f"data:image/png,{each}"})) for each in "aab")
    assert first == again != other


def test_a_result_that_is_no_object_is_refused():
    with pytest.raises(BadContent, match="expected an object"):
        read(example_form(), ["a"])


EXAMPLE = example_form()
NAMES = st.sampled_from(["", "roof", "temp", "kitchen", "floor", "locked", "place", "name", "content", "comment", "x"])
VALUES = st.recursive(
    st.integers(10_000, 99_999) | st.sampled_from([None, True, False, "", "other", "fire", "tile"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from([*EXAMPLE.by_key, "hazards-Comment", ""]), VALUES, max_size=4))
def test_no_value_is_lost_whatever_its_shape_and_whatever_the_form(result):
    answers = read(EXAMPLE, result).answers
    texts = str(shown(EXAMPLE, answers))
    assert [leaf for leaf in leaves(result) if type(leaf) is int and str(leaf) not in texts] == []
    assert sum(len(list(item.fields)) for item in flatten(EXAMPLE, answers, full=True)) > len(answers)
