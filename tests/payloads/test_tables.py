"""The mapping from forms to tables, and from answers to rows."""

from datetime import UTC, date, datetime, time

import msgspec
import pytest
from msgspec.structs import replace

from formrelay.forms.model import Column, Form, Option, Question
from formrelay.payloads.links import ExampleLinks
from formrelay.payloads.made_up import made_up_revision
from formrelay.payloads.tables.layout import Layout, Table
from formrelay.payloads.tables.rows import RowMaker

CHOICES = (Option("a", "A", "1.5"), Option("other", "Other", other=True))


def box(key, box_input="text", **more):
    return Question(key, "SINGLE_LINE", key.title(), input=box_input, **more)


def repeat(key, *questions):
    return Question(key, "REPEAT", key, questions=questions)


def form(*questions):
    return Form("f", "F", questions)


def names(layout):
    return {table.name: [column.name for column in table.answer_columns] for table in layout.tables}


def rows(layout, answers, version=1):
    """The values that are not null, for each row of each table."""
    revision = replace(made_up_revision(layout.versions[version - 1], 1, 0), answers=answers, form_version=version)
    found = {}
    for table, row in RowMaker(layout).rows(revision, ExampleLinks()):
        values = zip(table.columns, row, strict=True)
        found.setdefault(table.name, []).append({column.name: value for column, value in values if value is not None})
    return found


def answered(question, value):
    [row] = rows(Layout("t", [form(question)]), {question.key: value})["t"]
    return {name: value for name, value in row.items() if name == "_extra" or not name.startswith("_")}


MATRIX = Question(
    "q",
    "MATRIX",
    "Q",
    (Option("r", "R"),),
    (Column("n", "N", input="number"), Column("c", "C", input="checkbox"), Column("d", "D", None, "dropdown", CHOICES)),
)


@pytest.mark.parametrize(
    ("question", "value", "expected"),
    [
        (box("q", "number"), " -1.50", {"q": "-1.50"}),
        (box("q", "date"), "2026-03-02", {"q": date(2026, 3, 2)}),
        (box("q", "time"), "11:15:00.000", {"q": time(11, 15)}),
        (box("q", "time"), "11:15:00.000+03:00", {"q": time(11, 15), "_extra": {"q": "11:15:00.000+03:00"}}),
        (
            Question("q", "CHECKBOX", "Q", (*CHOICES, Option("more", "More", other=True))),
            ["other", {"more": "mud"}],
            {"q": ["other", "more"], "q_other": "mud", "_extra": {"q": ["other", {"more": "mud"}]}},
        ),
        (box("q", "datetime"), "2026-03-02T11:15:00", {"q": datetime(2026, 3, 2, 11, 15, tzinfo=UTC)}),
        (box("q", "geo"), "-1.2 36.8 0 5", {"q": "-1.2 36.8 0 5", "q_lat": -1.2, "q_lon": 36.8}),
        (box("q", "geo"), "1 2; 3 4", {"q": "1 2; 3 4"}),
        (Question("q", "PICK_ONE", "Q", CHOICES), {"other": "mud"}, {"q": "other", "q_other": "mud"}),
        (Question("q", "CHECKBOX", "Q", CHOICES), ["a", {"other": "mud"}], {"q": ["a", "other"], "q_other": "mud"}),
        (Question("q", "LOOKUP", "Q"), {"id": "S1", "name": "Depot", "values": {}}, {"q": "S1"}),
        (
            MATRIX,
            {"r": {"n": "x", "c": True, "d": "a"}, "new": {"n": "1"}},
            {"q_r_c": True, "q_r_d": "a", "_extra": {"q": {"r": {"n": "x"}, "new": {"n": "1"}}}},
        ),
    ],
)
def test_an_answer_fills_its_columns(question, value, expected):
    assert answered(question, value) == expected


@pytest.mark.parametrize(
    ("question", "value"),
    [
        (box("q", "number"), "many"),
        (box("q", "number"), "1e200000"),
        (box("q", "number"), "²"),
        (box("q", "date"), "2026-02-30"),
        (box("q", "datetime"), "2026-03-02T11:15:00+23:00"),
        (Question("q", "PICK_ONE", "Q", CHOICES), ["a", "other"]),
        (Question("q", "PICK_ONE", "Q", CHOICES[:1]), {"a": "typed"}),
    ],
)
def test_a_value_that_does_not_fit_goes_into_extra(question, value):
    assert answered(question, value) == {"_extra": {"q": value}}


def test_entries_name_their_place_and_keep_their_own_undeclared_answers():
    layout = Layout("t", [form(repeat("members", box("name"), repeat("shots", box("on"))))])
    found = rows(layout, {"members": [{}, {"name": "Ann", "age": "3", "shots": [{"on": "arm"}]}]})
    same = {"_id": found["t"][0]["_id"]}
    assert found["t__members"] == [
        same | {"_path": "members[1]", "_index": 1},
        same | {"_path": "members[2]", "_index": 2, "name": "Ann", "_extra": {"age": "3"}},
    ]
    assert found["t__shots"] == [
        same | {"_path": "members[2]/shots[1]", "_parent": "members[2]", "_index": 1, "on_": "arm"}
    ]


def test_names_need_no_quotes_and_never_clash():
    keys = ["Full Name", "full_name", "order", "1st", "_id", "xmin", "नाम", "é" * 40, "é" * 41, 'a";--']
    layout = Layout("t", [form(box("gps", "geo"), box("gps_lat"), *map(box, keys), repeat("columns", box("x")))])
    assert names(layout) == {
        "t": [
            *("gps", "gps_lat_2", "gps_lon", "gps_lat", "full_name_2", "full_name", "order_", "_1st", "_id_2"),
            *("xmin_", "नाम", "é" * 31, "é" * 30 + "_2", "a____"),
        ],
        "t__columns_2": ["x"],
    }


def test_versions_only_add_and_a_renamed_question_keeps_its_column():
    first = form(box("depth", "number"), box("age"), box("gone"))
    second = form(box("new"), box("depth_m", "number", saved_as=("depth",)), box("age", "number"))
    layout = Layout("t", [first, second, first])
    assert names(layout) == {"t": ["depth", "age", "gone", "new", "age_v2"]}
    assert rows(layout, {"depth_m": "4", "age": "7"}, 2)["t"][0].items() >= {"depth": "4", "age_v2": "7"}.items()
    assert rows(layout, {"age": "old"}, 3)["t"][0]["age"] == "old"
    assert next(Layout("t", [first, second]).column_rows()) == ("t", "depth", "depth_m", "Depth_M", "numeric")


def test_a_stored_layout_continues_around_the_names_that_users_took():
    first, second = form(box("a"), box("b")), form(box("a"), box("note"), repeat("r", box("x")))
    known = msgspec.json.decode(msgspec.json.encode(Layout("t", [first], ["b"]).tables), type=list[Table])
    layout = Layout("t", [first, second], None, known, {"t": ["b", "note"], "t__r": []})
    assert names(layout) == {"t": ["b", "a", "note_2"], "t__r_2": ["x"]}


def test_a_wide_form_continues_in_further_tables():
    layout = Layout("t", [form(*(box(f"q{number}") for number in range(700)))])
    found = rows(layout, {"q0": "first", "q699": "last"})
    assert list(found) == ["t", "t__2", "t__3"]
    assert found["t__3"] == [{"_id": found["t"][0]["_id"], "q699": "last"}]


def test_choices_stay_when_they_are_dropped_and_have_their_newest_text():
    versions = [form(Question("q", "PICK_ONE", "Q", each)) for each in (CHOICES, (Option("a", "Ay"),))]
    assert list(Layout("t", versions).choice_rows()) == [("q", "a", "Ay", None), ("q", "other", "Other", None)]
