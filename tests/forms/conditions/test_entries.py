"""ANY, ALL and COUNT."""

import msgspec
import pytest

from formrelay.forms.conditions import Condition, comparing, dropped_parts, matches, show_condition
from tests.forms.building import form_of, holds, question, refusal, revision_of, saved

SHOTS = question("shots", "REPEAT", questions=[question("dose")])
KIDS = question("kids", "REPEAT", questions=[question("age"), question("muac"), SHOTS])
FORM = form_of(
    question("size"), KIDS, question("goats", "REPEAT", questions=[question("years")]), question("day", input="date")
)
FAMILY = {
    "size": "3",
    "kids": [
        {"age": "3", "muac": "13", "shots": [{"dose": "1"}, {"dose": "2"}]},
        {"age": "9", "muac": "11", "shots": [{"dose": "3"}]},
        {},
    ],
    "goats": [{"years": "5"}],
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("age < 5 AND muac < 11.5", True),
        ("ANY kids (age < 5 AND muac < 11.5)", False),
        ("any kids(age > 5 and muac < 11.5)", True),
        ("ANY Q2 (NOT age)", True),
        ("ALL kids (age)", False),
        ("ALL kids (age < 10 OR NOT age)", True),
        ("NOT ALL kids (age) AND ANY kids (age <> 3 AND age)", True),
        ("ANY kids (age == [size] AND Completed)", True),
        ("ANY kids (age > [years] AND muac > 12)", False),
        ("ANY kids (age == 9 AND dose == 1)", False),
        ("ANY kids (ALL shots (dose < 3) AND COUNT(shots) == 2)", True),
        ("ANY shots (dose == 3 AND age == 9)", True),
        ("ANY shots (dose == 3 AND age == 3)", False),
        ("ANY kids (age == 9 AND ANY goats (years == 5))", True),
        ("COUNT(kids) > 5", False),
        ("count ( kids ) = 3 AND COUNT(shots) >= 3 AND COUNT(goats) <> 2", True),
        ("COUNT(kids) == [size] AND ALL kids (COUNT(kids) == 3)", True),
    ],
)
def test_a_condition_asks_about_each_entry_and_survives_storage(text, expected):
    condition = msgspec.json.decode(msgspec.json.encode(saved(text, FORM)), type=Condition)
    assert matches(condition, revision_of(FORM, FAMILY)) is expected
    assert {condition} == {saved(show_condition(condition, FORM), FORM)}


@pytest.mark.parametrize("form", [FORM, form_of(question("size")), form_of(question("kids"))])
def test_without_entries_all_is_true_any_is_false_and_the_count_is_zero(form):
    answers = {} if form is FORM else {"kids": "2"}
    assert matches(
        saved("ALL kids (age) AND NOT ANY kids (NOT age) AND COUNT(kids) == 0", FORM), revision_of(form, answers)
    )


def test_the_words_are_still_keys():
    form = form_of(question("any"), question("count"), question("ALL", "REPEAT", questions=[question("all")]))
    answers = {"any": "1", "count": "7", "ALL": [{"all": "2"}]}
    text = "any AND (count > 5) AND ALL or (any) AND ALL ALL (all == 2) AND COUNT(ALL) < [count] AND any LIKE '1'"
    assert holds(text, form, answers)
    assert not holds("any and (count < 5)", form, answers)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ANY size (age)", 'position 5: ANY needs a repeat, and "size" is not one'),
        ("COUNT(age) > 1", "COUNT needs a repeat"),
        ("COUNT(kids)", "expected a comparison, such as > 5"),
        ("COUNT(kids) > 'a'", "expected a number"),
        ("COUNT(kids) > [day]", "COUNT is a number"),
        ("ANY kids age < 5", "write ANY kids (age < 5)"),
        ("ANY kids (age", "never closed"),
        ("kids > 5", "COUNT(kids)"),
        ("ANY kids (ANY goats (years > [age]))", "cannot be paired"),
    ],
)
def test_a_mistake_is_named(text, message):
    assert message in refusal(text, FORM)


def test_checks_inside_the_parentheses_are_counted_and_followed_through_versions():
    condition = saved("ANY kids (Q3 AND ALL shots (dose))", FORM)
    second = form_of(question("kids", "REPEAT", questions=[question("age")]))
    assert len(condition.checks) == 4
    assert dropped_parts(condition, FORM, second) == ["shots", "dose"]
    assert show_condition(condition, second, [FORM]) == "ANY kids (Q2 AND ALL shots (dose))"


def test_what_lies_outside_a_repeat_is_read_once_for_all_its_entries(monkeypatch):
    folded = []
    monkeypatch.setattr(comparing, "fold", lambda text: folded.append(text) or text)
    answers = {"kids": [{"age": f"a{n}"} for n in range(200)], "goats": [{"years": f"b{n}"} for n in range(200)]}
    assert holds("ALL kids (age < [years] AND ALL goats (years > 'a'))", FORM, answers)
    assert len(folded) == 800
