import pytest

from formrelay.forms.fields import flatten
from formrelay.forms.model import Column, Form, Option, Question
from tests.support.example import example_form

SHOTS = Question("shots", "REPEAT", "Shots", questions=(Question("vaccine", "SINGLE_LINE", "Vaccine"),))
KIDS = Form("f", "F", (Question("kids", "REPEAT", "Kids", questions=(Question("name", "SINGLE_LINE", "Name"), SHOTS)),))


def summary(form, answers, full=False):
    items = flatten(form, answers, full=full)
    return [(field.type, field.value, field.weight) for item in items for field in item.fields]


def paths(answers, full):
    return [(item.repeat_path, item.question.key) for item in flatten(KIDS, answers, full=full)]


@pytest.mark.parametrize(
    ("answers", "fields"),
    [
        ({"status": "unsafe"}, [("RADIO", "Not safe", "-2.25")]),
        ({"hazards": ["fire", {"other": "Wires"}]}, [("CHECKBOX", "Fire", None), ("CHECKBOX", "Wires", None)]),
        ({"priorities": ["roof", "paint"]}, [("RANK", "2", None), ("RANK", "1", None)]),
        ({"upkeep": {"walls": "good", "roof": "fair"}}, [("RADIO", "Fair", "2"), ("RADIO", "Good", "3")]),
        ({"readings": {"serviced": "soon"}}, [("DATE", "soon", None)]),
        ({"hours": {"rest": "1"}}, [("NUMBER", "1", None)]),
        ({"rooms": {"store": {"floor": "earth"}}}, [("DROPDOWN", "Earth", "0")]),
        ({"rooms": {"store": {"locked": True}}}, [("CHECKBOX", "Locked", None)]),
        ({"rooms": {"attic": {"new": ["a"]}}}, [("LISTBOX", "a", None)]),
        ({"status": ["gone", "safe"]}, [("RADIO", "Safe", "1"), ("RADIO", "gone", None)]),
        ({"site": {"id": "S", "name": "Depot", "values": {"region": "West"}}}, [("OBJECT", "West", None)]),
        ({"extra": "x", "inspector": "0"}, [("TEXT", "0", None), ("TEXT", "x", None)]),
    ],
)
def test_an_answer_gives_its_fields_in_form_order(answers, fields):
    assert summary(example_form(), answers) == fields


def test_without_options_a_scale_has_one_row_and_a_lookup_gives_the_id():
    scale = Question("s", "RATE_SCALE", "S", columns=(Column("a", "A", "1"), Column("b", "B", "2")))
    form = Form("f", "F", (scale, Question("l", "LOOKUP", "L")))
    answers = {"s": "b", "l": {"id": "7", "name": "Seven", "values": {}}}
    assert summary(form, answers, full=True) == [("RADIO", None, None), ("RADIO", "B", "2"), ("OBJECT", "7", None)]


def test_an_empty_entry_keeps_its_number():
    answers = {"kids": [{}, {"shots": [{"vaccine": "BCG"}]}]}
    assert paths(answers, False) == [("kids[2]/shots[1]", "vaccine")]
    assert [path for path, _ in paths(answers, True)] == ["kids[1]", "kids[1]/shots[]", "kids[2]", "kids[2]/shots[1]"]


def test_in_full_an_empty_repeat_lists_its_questions_once():
    assert paths({}, True) == [("kids[]", "name"), ("kids[]/shots[]", "vaccine")]
    assert paths({}, False) == []


def test_after_the_first_time_unanswered_options_are_not_looked_at():
    class Counted(tuple):
        walks = 0

        def __iter__(self):
            self.walks += 1
            return super().__iter__()

    options = Counted(Option(str(number), "Choice") for number in range(100))
    form = Form("f", "F", (Question("q", "PICK_ONE", "Q", options),))
    assert summary(form, {"q": "99"}) == summary(form, {"q": "0"}) == [("RADIO", "Choice", None)]
    assert options.walks == 1
