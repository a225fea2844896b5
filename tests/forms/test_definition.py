import re

import pytest
from hypothesis import given

from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.forms.definition import write_question
from formrelay.forms.rules import check_form
from tests.support.example import example_form, make_form
from tests.support.generated import forms

BOX = {"key": "q", "type": "SINGLE_LINE", "text": "Q"}
PICK = BOX | {"type": "PICK_ONE", "options": [{"key": "a"}]}
MATRIX = PICK | {"type": "MATRIX", "columns": [{"key": "c"}]}


def form_of(*questions, **members):
    return {"key": "f", "name": "F", "questions": questions} | members


def weighed(weight):
    return make_form(form_of(PICK | {"options": [{"key": "a", "weight": weight}]})).questions[0].options[0].weight


def test_an_option_without_text_shows_its_key_and_a_number_is_a_key():
    [option] = make_form(form_of(PICK | {"options": [{"key": 3}]})).questions[0].options
    assert (option.key, option.text, type(option.key)) == ("3", "3", str)


def test_a_questions_text_may_be_empty_also_as_it_is_shown():
    [question] = make_form(form_of(BOX | {"text": ""})).questions
    assert make_form(form_of(write_question(question))).questions[0].text == ""


def test_an_allocation_may_say_that_its_boxes_hold_numbers():
    allocation = PICK | {"type": "NUMERIC_ALLOCATION"}
    assert make_form(form_of(allocation | {"input": "number"})) == make_form(form_of(allocation))


def test_a_box_takes_its_input_from_its_option_or_else_its_question():
    question = BOX | {"input": "date", "options": [{"key": "a"}, {"key": "b", "input": "text"}]}
    assert [option.input for option in make_form(form_of(question)).questions[0].options] == ["date", "text"]


@pytest.mark.parametrize(
    ("given", "kept"),
    [("1.50", "1.50"), (0, "0"), ("1e3", "1000"), ("+.5", "0.5"), ("99999999999.99999", "99999999999.99999")],
)
def test_a_weight_is_kept_exactly(given, kept):
    assert weighed(given) == kept


@pytest.mark.parametrize("weight", ["0.000001", "100000000000", "heavy", "NaN", "1e999999999999999999999", True])
def test_a_weight_out_of_range_is_refused(weight):
    with pytest.raises(BadContent, match=r"options\[0\]: weight"):
        weighed(weight)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "The form: expected an object"),
        (form_of(BOX, name=" "), '"name" is missing or blank'),
        (form_of(BOX, key="2026"), "all digits"),
        (form_of(BOX, lable="x"), 'Did you mean "label"?'),
        (form_of(), 'has no "questions"'),
        (form_of(BOX | {"key": ""}), 'questions[0]: "key" is missing'),
        (form_of(BOX | {"text": None}), '"text" is missing'),
        (form_of(PICK | {"type": "NUMERIC_ALLOCATION", "input": "date"}), "hold numbers"),
        (form_of(BOX | {"type": "text"}), '"SINGLE_LINE"'),
        (form_of(BOX | {"type": "pick_one"}), 'Did you mean "PICK_ONE"?'),
        (form_of(BOX | {"input": "checkbox"}), 'input: "checkbox" is not allowed'),
        (form_of(BOX | {"columns": []}), '"columns" does not belong here'),
        (form_of(BOX, BOX | {"key": "r", "type": "REPEAT", "questions": [BOX]}), 'two questions have the key "q"'),
        (form_of(PICK | {"options": []}), 'a PICK_ONE needs "options"'),
        (form_of(PICK | {"options": [{"key": 1}, {"key": "1"}]}), 'two options have the key "1"'),
        (form_of(PICK | {"type": "RANKING", "options": [{"key": "a", "other": True}]}), '"other" does not belong'),
        (form_of(PICK | {"type": "NUMERIC_ALLOCATION", "total": "all"}), "total: expected a number"),
        (form_of(PICK | {"type": "RATE_SCALE"}), 'needs "columns"'),
        (form_of(MATRIX | {"columns": [{"key": "c"}, {"key": "c"}]}), 'two columns have the key "c"'),
        (form_of(MATRIX | {"columns": [{"key": "c", "input": "dropdown"}]}), 'column "c": a dropdown or listbox'),
        (form_of(BOX | {"type": "LOOKUP"}), 'needs "model"'),
        (form_of(BOX | {"type": "REPEAT"}), 'needs "questions"'),
    ],
)
def test_a_broken_form_is_refused_with_the_cause(document, message):
    with pytest.raises(BadContent, match=re.escape(message)):
        make_form(document)


@pytest.mark.parametrize(("name", "amount"), [("questions", 17), ("repeat_depth", 1), ("options", 32)])
def test_a_form_may_reach_a_limit_but_not_pass_it(name, amount):
    check_form(example_form(), Limits(**{name: amount}))
    with pytest.raises(BadContent, match="--max-" + name.replace("_", "-")):
        check_form(example_form(), Limits(**{name: amount - 1}))


@given(forms())
def test_a_form_as_it_is_shown_can_be_published_again(form):
    shown = [write_question(question) for question in form.questions]
    assert [write_question(question) for question in make_form(form_of(*shown)).questions] == shown
