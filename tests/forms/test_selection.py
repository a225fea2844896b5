from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from formrelay.forms.fields import flatten
from formrelay.forms.selection import select
from tests.support.example import example_revision
from tests.support.generated import revisions


def test_no_list_keeps_all_and_an_empty_one_keeps_nothing():
    revision = example_revision()
    assert select(revision, None) is revision
    assert (select(revision, []).answers, select(revision, []).form.questions) == ({}, ())


def test_a_question_in_a_repeat_keeps_its_entries_and_drops_its_neighbours():
    selected = select(example_revision(), ["cost"])
    assert selected.answers == {"defects": [{"cost": "120"}, {}]}
    assert list(selected.form.by_key) == ["defects", "cost"]


def test_an_undeclared_answer_goes_only_where_it_is_named_and_a_comment_nowhere():
    revision = replace(example_revision(), answers={"a": "1", "b": "2"}, comment="Was Zoë")
    assert (select(revision, ["b"]).answers, select(revision, ["b"]).comment) == ({"b": "2"}, None)


@given(revisions(untidy=True), st.data())
def test_a_selection_is_the_named_questions_and_those_in_named_repeats(revision, data):
    def listed(revision):
        return [
            ({item.question.key, *(repeat.key for repeat, _ in item.entries)}, item.repeat_path, list(item.fields))
            for item in flatten(revision.form, revision.answers, full=True)
        ]

    only = data.draw(st.sets(st.sampled_from(list(revision.form.by_key))))
    assert listed(select(revision, only)) == [item for item in listed(revision) if item[0] & only]
