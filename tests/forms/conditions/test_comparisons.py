from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from formrelay.forms.conditions import matches
from tests.forms.building import form_of, holds, question, saved
from tests.support.example import example_form, example_revision

WEIGHTED = [{"key": "lo", "text": "Low", "weight": 1}, {"key": "eq", "weight": 1}, {"key": "7", "weight": 2}, "none"]
FORM = form_of(
    *(question(kind, input=kind) for kind in ("text", "number", "date", "time", "datetime")),
    question("pick", "PICK_ONE", WEIGHTED),
    question("again", "PICK_ONE", WEIGHTED),
)


@pytest.mark.parametrize(
    ("key", "value", "comparison", "result"),
    [
        ("number", "1.50", "== 1.5", True),
        ("number", "1e3", "= 1000", True),
        ("number", "0.1", "< 0.10000000000000000000000000000001", True),
        ("number", "-2", "<= -2", True),
        ("number", "1e999999999", "> 5", True),
        ("number", "lots", "> 5", False),
        ("number", "NaN", "<> 5", True),
        ("text", " 007 ", "== 7", True),
        ("text", "007", '== "7"', False),
        ("text", " CAFE\u0301 ", '== "café"', True),
        ("text", "Straße", '== "STRASSE"', True),
        ("text", "O’Brien", '== "o\'brien"', True),
        ("text", "it's", "== ‘it’s’", True),
        ("text", 'a "b"', '== "a ""b"""', True),
        ("text", "x", '== “x"', True),
        ("text", "C:\\", '== "c:\\"', True),
        ("text", "Banana", '> "apple"', True),
        ("text", "x", '== " "', False),
        ("text", "a\nb", 'LIKE "A_B"', True),
        ("text", "abc", 'LIKE "a.c"', False),
        ("text", "abc", 'LIKE "b"', False),
        ("text", " e\u0301🔒 ", 'LIKE "__"', True),
        ("text", "Straße", 'LIKE "STRA_E"', True),
        ("text", "Straße", 'LIKE "%sse"', True),
        ("text", "abc", 'RLIKE "b"', True),
        ("text", "abc", 'RLIKE "B"', False),
        ("text", "é", 'RLIKE "^.$"', True),
        ("date", "2026-03-02", '== "20260302"', True),
        ("date", "soon", '> "2026-01-01"', False),
        ("date", "2026-03-02", 'LIKE "2026-03%"', True),
        ("time", "09:30:00.000+03:00", '== "09:30"', True),
        ("time", "09:30+03:00", '< "07:00Z"', True),
        ("datetime", "2026-03-02T01:00+03:00", '== "2026-03-01T22:00Z"', True),
        ("datetime", "2026-03-02T01:00+03:00", '== "2026-03-02"', True),
        ("datetime", "2026-03-02T23:00-08:00", '> "2026-03-02"', False),
        ("datetime", "2026-03-02T11:00+03:00", '> "2026-03-02T10:00"', True),
        ("datetime", "0001-01-01T00:00+23:00", '< "9999-12-31T23:59-23:00"', True),
        ("pick", "lo", '== "LO"', True),
        ("pick", "lo", 'LIKE "l_w"', True),
        ("pick", "lo", "== 1", True),
        ("pick", "7", "== 7", True),
        ("pick", "7", "== 2", False),
        ("pick", "none", "< 5", False),
        ("pick", ["lo", "undeclared"], 'LIKE "und%"', True),
        ("pick", "Low", '== "low"', True),
    ],
    ids=ascii,
)
def test_a_value_compares_by_its_kind(key, value, comparison, result):
    assert holds(f"{key} {comparison}", FORM, {key: value}) is result


@pytest.mark.parametrize("comparison", ["== 0", "< 1", '<= "z"', 'LIKE "%"', 'RLIKE ""', "== [number]"])
def test_an_unanswered_question_satisfies_no_comparison(comparison):
    assert not holds(f"text {comparison}", FORM, {})


def test_not_equal_is_exactly_the_negation_of_equal():
    assert holds('text <> "x" AND text != 1 AND text <> [number] AND text == "" AND NOT text <> ""', FORM, {})


@pytest.mark.parametrize(
    ("text", "answers", "result"),
    [
        ("number > [text]", {"number": "10", "text": "9"}, True),
        ("number < [text]", {"number": "10", "text": "nine"}, False),
        ("number > [text]", {"number": "10"}, False),
        ("datetime == [date]", {"datetime": "2026-03-02T23:00-08:00", "date": "2026-03-02"}, True),
        ("text < [date]", {"text": "20260301", "date": "2026-03-02"}, True),
        ("pick == [again]", {"pick": "lo", "again": "eq"}, False),
        ("pick == [again]", {"pick": "lo", "again": "lo"}, True),
        ("pick < [again]", {"pick": "lo", "again": "7"}, True),
        ("pick == [text]", {"pick": "lo", "text": "low"}, True),
    ],
)
def test_a_reference_compares_with_another_in_brackets(text, answers, result):
    assert holds(text, FORM, answers) is result


@pytest.mark.parametrize(
    "text",
    [
        'hazards == "other" AND hazards == "Loose Wiring" AND hazards <> "anything else"',
        'upkeep == "good" AND upkeep.roof <> "good"',
        'rooms.floor == "Tiles" AND rooms.floor == 2 AND rooms.locked == "locked"',
        "priorities.paint == 2",
        'equipment == "e1" AND site == "S-014" AND site == [site.name] AND site.region <> "S-014"',
        'evidence LIKE "%.txt"',
        'readings > "2025-01-01" AND readings == 31.5',
        "!gear&&(Q3||Q6)&&NOT NOT Q3",
    ],
)
def test_each_type_of_question_has_its_values(text):
    assert matches(saved(text, example_form()), example_revision())


def test_a_choice_is_not_taken_for_one_with_the_same_key_in_another_column():
    columns = [
        {"key": key, "input": "dropdown", "options": [{"key": "1", "text": text}]}
        for key, text in (("colour", "Red"), ("size", "Big"))
    ]
    form = form_of(question("cars", "MATRIX", ["first"], columns=columns))
    assert holds(
        'cars.first == "Big" AND cars.first <> "Red" AND cars <> "Red"', form, {"cars": {"first": {"size": "1"}}}
    )


def test_a_looked_up_object_equals_its_name():
    revision = example_revision()
    assert matches(saved(f'equipment == "{revision.answers["equipment"][0]["name"]}"', revision.form), revision)


def test_patterns_that_would_backtrack_for_ever_finish():
    assert not holds(f'text LIKE "{"%a" * 50}%b" OR text RLIKE "^(a+)+b"', FORM, {"text": "a" * 100_000})


def test_two_questions_of_a_long_repeat_compare_without_trying_every_pair():
    form = form_of(question("rows", "REPEAT", questions=[question("a"), question("b")]))
    rows = [{"a": str(number), "b": str(-number)} for number in range(1, 20_001)]
    assert holds("NOT a < [b] AND a <> [b] AND a > [b]", form, {"rows": rows})


@pytest.mark.parametrize("pattern", ["%" + "a" * 9000 + "b%", "%a" + "_" * 9000 + "b%"], ids=["letters", "wildcards"])
def test_a_long_like_pattern_on_a_long_answer_finishes(pattern):
    assert holds(f'text LIKE "{pattern}"', FORM, {"text": "a" * 2_000_000 + "b"})


@given(st.text("ab.%_", max_size=6), st.text("ab.", min_size=1, max_size=5))
def test_like_agrees_with_shell_patterns(pattern, value):
    expected = fnmatchcase(value, pattern.replace("%", "*").replace("_", "?"))
    assert holds(f'text LIKE "{pattern}"', FORM, {"text": value}) is expected
