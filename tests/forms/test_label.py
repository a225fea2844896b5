import msgspec
import pytest
from msgspec.structs import replace

from formrelay.base.errors import BadContent
from formrelay.forms.label import bind_label, render_label, show_label
from formrelay.forms.model import Form
from formrelay.forms.selection import select
from tests.forms.building import form_of, question, revision_of
from tests.support.example import example_json, example_revision


def labelled(pattern):
    revision = example_revision()
    form = bind_label(replace(revision.form, label=pattern), None)
    return replace(revision, form=msgspec.json.decode(msgspec.json.encode(form), type=Form))


def version(keys, label, previous=None):
    return bind_label(form_of(*map(question, keys), label=label), previous)


def test_the_example_has_the_label_of_its_payload():
    expected = example_json("payloads/compact-v2.json")["Respondent"]["ResponseLabel"]
    assert render_label(labelled(example_json("form.json")["label"])) == expected


@pytest.mark.parametrize(
    ("pattern", "label"),
    [
        ("", ""),
        ("{hazards}", "Fire, Loose wiring"),
        ("{ place }/{rooms.area}", "North gutter, Door/12, 4.5"),
        ("[{gear}]", "[]"),
        ("{evidence} {Completed}", "relevé 1.txt 1"),
        ("{{Q3}} {{{Q3}}}", "{Q3} {Not safe}"),
    ],
)
def test_a_reference_becomes_the_values_that_it_covers(pattern, label):
    assert render_label(labelled(pattern)) == label
    assert show_label(labelled(pattern).form) == pattern


def test_a_label_is_cut_to_1024_characters():
    assert render_label(revision_of(version("a", "<{a}>"), {"a": "é" * 2000})) == "<" + "é" * 1023


def test_an_answer_is_never_read_as_a_pattern():
    assert render_label(revision_of(version(["a}", "b"], "{`a}`}"), {"a}": "{b}", "b": "x"})) == "{b}"


def test_a_selection_leaves_other_answers_out_of_the_label():
    assert render_label(select(labelled("{site.name}: {Q3} {place}{cost}"), ["status", "cost"])) == ": Not safe 120"


@pytest.mark.parametrize(
    ("pattern", "words"),
    [("a {staus}", 'Did you mean "status"'), ("a {Q3", "write {{"), ("a {}", "a reference"), ("a {defects}", "repeat")],
)
def test_a_bad_reference_is_refused_with_its_position(pattern, words):
    with pytest.raises(BadContent, match="The label, at position 3: ") as caught:
        labelled(pattern)
    assert words in str(caught.value)


def test_inserting_questions_cannot_re_aim_an_unchanged_pattern():
    third = version("yxab", "{Q2} {a}", version("xab", "{Q2} {a}", version("ab", "{Q2} {a}")))
    assert render_label(revision_of(third, {"a": "A", "b": "B", "x": "X"})) == "B A"
    assert show_label(third) == "{Q4} {a}"


def test_publishing_the_pattern_as_it_is_shown_changes_nothing():
    second = version("xab", "{Q2}", version("ab", "{Q2}"))
    assert version("xab", show_label(second), second) == second
    assert show_label(version("yxab", show_label(second), second)) == "{Q4}"


def test_a_changed_pattern_is_read_afresh():
    assert render_label(revision_of(version("xab", "{Q2}!", version("ab", "{Q2}")), {"a": "A", "b": "B"})) == "A!"


def test_a_pattern_that_names_a_dropped_question_is_refused():
    with pytest.raises(BadContent, match='no question "b"'):
        version("a", "{b}", version("ab", "{b}"))
