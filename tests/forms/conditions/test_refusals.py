import msgspec
import pytest

from formrelay.base.limits import Limits
from formrelay.forms.conditions import Condition, matches, parse_condition, show_condition
from tests.forms.building import refusal, saved
from tests.support.example import example_form, example_revision


@pytest.mark.parametrize(
    ("text", "position", "words"),
    [
        ("Q3 AND staus.unsafe", 8, 'Did you mean "status"?'),
        ("status.unsfe", 1, 'Did you mean "unsafe"?'),
        ("rooms.kitchen.are", 1, 'Did you mean "area"?'),
        ("Q18", 1, "Q1 to Q17"),
        ("Q3.A4", 1, "A1 to A3"),
        ("Q3.A1.C1", 1, "has no columns"),
        ("defects.cost", 1, 'Did you mean "cost"?'),
        ("defects > 1", 1, "is a repeat"),
        ("Q3 > [Q99]", 7, "Q1 to Q17"),
        ('status == "unsfe"', 11, 'Did you mean "unsafe"?'),
        ('upkeep.roof <> "por"', 16, 'Did you mean "poor"?'),
        ('rooms.floor == "wood"', 16, "has no option"),
        ('Completed == "yes"', 14, "1 or 0"),
        ('readings.serviced < "2026-02-30"', 21, "ISO 8601 date"),
        ("readings.serviced < 2026", 21, "in quotes"),
        ("readings.serviced < 2026-01-01", 21, "text in quotes"),
        ("readings.serviced < [readings.temp]", 22, "holds a date"),
        ('notes RLIKE "(a"', 13, "missing )"),
        (r'notes RLIKE "(a)\1"', 13, "RE2"),
        ("notes LIKE 5", 12, "a pattern in quotes"),
        ('notes NOT LIKE "a"', 7, "NOT goes before"),
        ("status == unsafe", 11, "text in quotes"),
        ('notes == "open', 10, "never closed"),
        ("Q3 AND (Q4", 8, "never closed"),
        ("Q3)", 3, '")"'),
        ("Q3 AND", 7, "the condition ends"),
        ("Q3 AND OR Q4", 11, "expected"),
        ("Q3 > [Q4", 9, '"]"'),
        ("cost > 1e99999999999999999999", 8, "exponent"),
        ("Q3 \udcff", 4, "Unicode"),
    ],
    ids=ascii,
)
def test_a_mistake_is_refused_with_its_position_and_the_way_out_and_nothing_on_stderr(text, position, words, capfd):
    message = refusal(text, example_form())
    assert f"at position {position}: " in message
    assert words in message
    assert capfd.readouterr().err == ""


def test_patterns_that_are_vast_together_are_refused():
    text = " OR ".join(rf'notes RLIKE "\pL{{100}}{number}"' for number in range(300))
    assert "too large" in refusal(text, example_form())


def test_the_length_limit_is_exact():
    assert saved("Q3".ljust(10_000), example_form()).steps
    assert "--max-condition-length" in refusal("Q3".ljust(10_001), example_form())


@pytest.mark.parametrize(("before", "after"), [("(", ")"), ("NOT ", ""), ("!(", ")")])
def test_the_nesting_limit_is_exact(before, after):
    assert matches(saved(before * 100 + "Q3" + after * 100, example_form()), example_revision())
    assert "--max-condition-nesting" in refusal(before * 101 + "Q3" + after * 101, example_form())


@pytest.mark.parametrize(
    "text",
    ["Q3&&" * 2499 + "Q3", "Q6||" * 2499 + "Q3", "!" * 9000 + "Q3", "(Q3&&" * 1500 + "Q3" + ")" * 1500],
    ids=["and", "or", "not", "parentheses"],
)
def test_no_chain_overflows_the_stack_even_with_the_nesting_limit_raised(text):
    condition = parse_condition(text, example_form(), Limits(condition_nesting=10_000))
    loaded = msgspec.json.decode(msgspec.json.encode(condition), type=Condition)
    assert matches(loaded, example_revision())
    assert show_condition(loaded, example_form()) == text


def test_a_pattern_that_would_take_seconds_to_compile_is_refused():
    assert "too large" in refusal(f'notes RLIKE "{".{0,1000}" * 40}"', example_form())
