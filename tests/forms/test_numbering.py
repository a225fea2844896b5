import msgspec
from hypothesis import given

from formrelay.forms.model import Column, Form, Option, Question
from formrelay.forms.numbering import IssuedNumbers, number_form
from tests.support.example import example_form
from tests.support.generated import forms


def scale(key, options, columns="x"):
    parts = tuple(Option(each, each) for each in options), tuple(Column(each, each) for each in columns)
    return Question(key, "RATE_SCALE", key, *parts)


def publish(issued_numbers, *questions):
    form = number_form(Form("f", "F", questions), issued_numbers)
    return {
        each.key: (each.id, [option.id for option in each.options] or each.answer_id, [c.id for c in each.columns])
        for each in form.reading_order
    }


def test_a_repeat_comes_before_its_questions_and_has_no_answer():
    last = example_form().reading_order[-3:]
    assert [(each.key, each.id, each.answer_id) for each in last] == [
        ("defects", 15, 0),
        ("place", 16, 29),
        ("cost", 17, 30),
    ]


@given(forms())
def test_each_kind_of_part_is_numbered_from_1_across_the_form(form):
    questions = form.reading_order
    answers = [number for each in questions for number in [o.id for o in each.options] or [each.answer_id] if number]
    for numbers in ([each.id for each in questions], answers, [c.id for each in questions for c in each.columns]):
        assert numbers == list(range(1, len(numbers) + 1))


def test_what_keeps_its_key_keeps_its_number_wherever_it_moves():
    issued_numbers = IssuedNumbers()
    assert publish(issued_numbers, scale("a", "pq"), scale("b", "")) == {"a": (1, [1, 2], [1]), "b": (2, 3, [2])}
    repeat = Question("r", "REPEAT", "R", questions=(scale("b", ""),))
    assert publish(issued_numbers, repeat, scale("a", "nqp", "yx")) == {
        "r": (3, 0, []),
        "b": (2, 3, [2]),
        "a": (1, [4, 2, 1], [3, 1]),
    }


def test_a_dropped_number_waits_for_its_own_key_even_across_a_restart():
    issued_numbers = IssuedNumbers()
    first = publish(issued_numbers, scale("a", "p"))
    issued_numbers = msgspec.json.decode(msgspec.json.encode(issued_numbers), type=IssuedNumbers)
    assert publish(issued_numbers, scale("b", "p")) == {"b": (2, [2], [2])}
    assert publish(issued_numbers, scale("a", "p")) == first
