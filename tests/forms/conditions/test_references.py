import pytest
from msgspec.structs import replace

from formrelay.forms.conditions import matches
from tests.forms.building import form_of, holds, question, refusal, revision_of, saved
from tests.support.example import example_form, example_revision

FAMILY = form_of(
    question("kids", "REPEAT", questions=[question("name"), question("shots", "REPEAT", questions=[question("dose")])]),
    question("last"),
)


def test_positions_count_a_repeat_before_its_questions():
    keys = [saved(f"Q{position}", FAMILY).checks[0].subject.reference.question for position in range(1, 6)]
    assert keys == ["kids", "name", "shots", "dose", "last"]


def test_a_question_in_a_repeat_covers_all_entries():
    answers = {"kids": [{"name": "Ada"}, {"shots": [{"dose": "1"}, {"dose": "7"}]}]}
    assert holds('name == "ada" AND dose == 1 AND dose == 7 AND shots', FAMILY, answers)
    assert not holds("dose > 7", FAMILY, answers)


def test_a_repeat_alone_is_true_with_an_entry_even_an_empty_one():
    assert holds('kids AND NOT shots AND shots == "" AND kids <> ""', FAMILY, {"kids": [{}]})
    assert not holds("kids", FAMILY, {})


@pytest.mark.parametrize("key", ["tel.office", "two words", "and", "NOT", "like", "12", "a`b"])
def test_a_key_that_is_no_plain_word_goes_in_backticks(key):
    form = form_of(question(key))
    assert holds("`" + key.replace("`", "``") + "`", form, {key: "x"})
    assert "position" in refusal(key, form)


@pytest.mark.parametrize(
    "key", ["हिंदी", "اسم", "名前", "größe", "a-b_c", "1st", "android", "order", "not-yet", "liked", "a/b", "or/b"]
)
def test_a_plain_word_of_any_script_needs_no_backticks(key):
    assert holds(f"{key} AND {key}=='x'", form_of(question(key)), {key: "x"})


def test_digits_after_a_dot_are_a_key_and_not_a_position():
    form = form_of(question("pets", "CHECKBOX", ["3", "2", "1"]))
    assert holds("pets.3 AND pets.A1 AND NOT pets.1", form, {"pets": ["3"]})


def test_keywords_and_position_letters_take_any_case_but_keys_are_exact():
    assert matches(saved("q7.a1.c1 aNd nOt gear Or notes rLiKe 'x' and COMPLETED", example_form()), example_revision())
    assert 'Did you mean "status"?' in refusal("Status", example_form())


def test_completed_is_one_or_zero():
    partial = replace(example_revision(), completed=False)
    assert matches(saved("NOT Completed AND Completed == 0 AND Completed <> 1", partial.form), partial)


def test_the_one_box_of_a_question_is_its_first():
    assert matches(saved("Q2.A1 AND inspector.A1 LIKE 'zo%'", example_form()), example_revision())


def test_a_questions_key_wins_over_an_options_key_alone():
    form = form_of(question("hazards", "CHECKBOX", ["fire"]), question("fire"))
    assert not holds("fire", form, {"hazards": ["fire"]})


@pytest.mark.parametrize(
    ("text", "spellings"),
    [
        ("q1", ["`q1`", "start"]),
        ("pick.A2", ["pick.`A2`", "pick.b"]),
        ("grid.x", ["grid.A1", "grid.C1"]),
        ("b", ["pick.b", "grid.b"]),
        ("Completed", ["COMPLETED", "`Completed`"]),
    ],
)
def test_an_ambiguous_name_is_refused_with_a_sure_spelling_for_each_meaning(text, spellings):
    form = form_of(
        question("start"),
        question("q1"),
        question("pick", "PICK_ONE", ["A2", "b"]),
        question("grid", "MATRIX", ["x", "b"], columns=[{"key": "x"}]),
        question("Completed"),
    )
    message = refusal(text, form)
    assert all(f" {spelling} for " in message for spelling in spellings)
    assert len({saved(spelling, form).checks[0].subject.reference for spelling in spellings}) == 2


def test_a_key_that_looks_like_a_position_is_fine_where_it_can_mean_only_one_thing():
    form = form_of(question("q1"), question("q9"), question("Q01"))
    assert holds("q1 AND q9 AND NOT Q01", form, {"q1": "x", "q9": "x"})


def test_a_blank_condition_is_true_of_everything():
    assert matches(saved(" \n\u200b", FAMILY), revision_of(FAMILY, {}))
