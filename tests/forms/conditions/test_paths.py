"""Names that are paths, names that several questions share, and names from earlier versions."""

import pytest

from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.formats.form_file import keep_keys
from formrelay.forms.conditions import matches, parse_condition, show_condition
from formrelay.forms.question_names import AllQuestions
from formrelay.forms.renames import follow_renames
from tests.forms.building import form_of, holds, question, refusal, revision_of, saved
from tests.support import field_forms

MOTHER = "begin_group|mother|Mother\ninteger|age|Age\nend_group\n"
FATHER = MOTHER.replace("mother", "father")
KIDS = "begin_repeat|kids|Kids\ninteger|age|Age\nend_repeat\n"


@pytest.mark.parametrize("earlier", [None, FATHER])
def test_a_shared_name_is_refused_and_a_path_means_the_same_whatever_versions_came_before(earlier):
    form = keep_keys(field_forms.form_of(MOTHER + FATHER), earlier and field_forms.form_of(earlier))
    answers = {each.key: {"mother/age": "30", "father/age": "40"}[each.path] for each in form.questions}
    assert holds("mother/age == 30 AND /father/age == 40 AND `father/age` > [mother/age]", form, answers)
    assert all(f" {path} for " in refusal("age > 1", form) for path in ("mother/age", "father/age"))
    with pytest.raises(BadContent, match="Write mother/age or father/age"):
        AllQuestions([form]).find("age", "only")


def test_a_saved_name_keeps_its_meaning_and_is_shown_as_a_path():
    first = field_forms.form_of(FATHER)
    second, condition = keep_keys(field_forms.form_of(MOTHER + FATHER), first), saved("age > 35", first)
    assert matches(condition, revision_of(second, {"mother/age": "30", "age": "40"}))
    assert show_condition(condition, second) == "father/age > 35"


def test_a_question_outside_all_groups_has_its_name_as_its_path():
    form = field_forms.form_of("integer|age|Age\n" + KIDS)
    answers = {"age": "30", "kids": [{"kids/age": "3"}]}
    assert holds("age == 30 AND kids/age == 3 AND ALL kids (age == 3 AND age < [/age])", form, answers)
    assert "/age for " in refusal("age", field_forms.form_of(MOTHER + "integer|age|Age"))


def test_a_question_of_any_form_can_be_named_through_its_repeats():
    form = form_of(question("kids", "REPEAT", questions=[question("age")]))
    assert holds("kids/age == 3", form, {"kids": [{"age": "3"}]})


FIRST = form_of(question("status", "PICK_ONE", ["safe", "dry"]), question("notes"), question("day", input="number"))
SECOND = form_of(question("status", "PICK_ONE", ["safe"]), question("day", input="date"))


@pytest.mark.parametrize("text", ["notes LIKE 'x%'", "status.dry", "status == 'dry'", "dry", "day > 3"])
def test_a_part_of_an_earlier_version_can_be_named(text):
    condition = parse_condition(text, SECOND, Limits(), [FIRST])
    assert matches(condition, revision_of(FIRST, {"status": "dry", "notes": "xy", "day": "4"}))
    assert not matches(condition, revision_of(SECOND, {"status": "safe", "day": "2026-01-01"}))
    assert matches(
        parse_condition(show_condition(condition, SECOND, [FIRST]), SECOND, Limits(), [FIRST]),
        revision_of(FIRST, {"status": "dry", "notes": "xy", "day": "4"}),
    )


def test_a_position_is_one_of_the_newest_version_only():
    with pytest.raises(BadContent, match="Q1 to Q2"):
        parse_condition("Q3", SECOND, Limits(), [FIRST])


def test_a_renamed_repeat_and_swapped_names_are_followed():
    def version(repeat, *keys):
        return form_of(question(repeat, "REPEAT", questions=[question(key) | {"text": key} for key in keys]))

    first = version("kids", "a", "b")
    second = follow_renames(version("children", "b", "a"), [first], {"kids": "children", "a": "b", "b": "a"})
    condition = saved("ANY kids (a == 1 AND b == 2)", first)
    assert matches(condition, revision_of(second, {"children": [{"b": "1", "a": "2"}]}))
    assert show_condition(condition, second, [first]) == "ANY children (b == 1 AND a == 2)"


def test_a_question_that_gets_the_key_of_a_dropped_one_does_not_get_its_conditions():
    child = "begin_group|child|Child\ninteger|age|Age of the child\nend_group\n"
    versions = [field_forms.form_of(MOTHER)]
    condition = saved("age", versions[0])
    for rows in ("text|note|Note", child, child + MOTHER):
        versions.insert(0, follow_renames(keep_keys(field_forms.form_of(rows), versions[0]), versions, {}))
    assert not any(matches(condition, revision_of(form, {"age": "3"})) for form in versions[:2])
    assert matches(condition, revision_of(versions[0], {"mother/age": "30"}))
    assert show_condition(condition, versions[1], versions[2:]) == "mother/age"
