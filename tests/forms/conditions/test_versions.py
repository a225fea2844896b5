import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from formrelay.forms.conditions import dropped_parts, matches, show_condition
from formrelay.forms.model import Reference
from tests.forms.building import form_of, question, revision_of, saved
from tests.support.example import example_form, example_revision

SAFE, UNSAFE = {"key": "safe", "text": "Safe"}, {"key": "unsafe", "text": "Not safe"}
FIRST = form_of(question("status", "PICK_ONE", [SAFE, UNSAFE]), question("notes"))


def test_inserting_parts_above_cannot_re_aim_a_condition_and_only_positions_are_respelt():
    second = form_of(question("new"), question("status", "PICK_ONE", ["new", SAFE, UNSAFE]), question("notes"))
    condition = saved("Q1.A2  and (status.unsafe || Q1.unsafe || status.A2 == [Q2])", FIRST)
    assert show_condition(condition, second) == "Q2.A3  and (status.unsafe || Q2.unsafe || status.A3 == [Q3])"
    assert matches(condition, revision_of(second, {"status": "unsafe"}))
    assert not matches(condition, revision_of(second, {"new": "x", "status": "safe"}))


def test_a_name_that_became_ambiguous_is_shown_in_a_sure_spelling():
    second = form_of(question("status", "PICK_ONE", [SAFE, UNSAFE]), question("Q1", "CHECKBOX", ["unsafe"]))
    assert show_condition(saved("Q1 OR unsafe", FIRST), second) == "status OR status.unsafe"


def test_a_respelt_name_does_not_run_into_a_keyword():
    second = form_of(question("status", "PICK_ONE", [SAFE, UNSAFE]), question("unsafe"))
    assert show_condition(saved("NOT`unsafe`OR Q1", FIRST), second) == "NOT status.unsafe OR Q1"


def test_an_option_named_by_its_text_stays_the_same_option_when_texts_change():
    second = form_of(question("status", "PICK_ONE", [SAFE | {"text": "Not safe"}, UNSAFE | {"text": "Dangerous"}]))
    condition = saved('status == "Not safe"', FIRST)
    assert dropped_parts(condition, FIRST, second) == []
    assert show_condition(condition, second) == 'status == "unsafe"'
    assert matches(condition, revision_of(second, {"status": "unsafe"}))
    assert not matches(condition, revision_of(second, {"status": "safe"}))


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("Q2", "notes"),
        ("Q1.A2", "status.unsafe"),
        ("status == [notes]", "notes"),
        ('status <> "not safe"', 'option "unsafe" of status'),
        ('status == "safe" OR status == "" OR status LIKE "un%" OR Completed', None),
    ],
)
def test_a_dropped_part_is_named(text, missing):
    second = form_of(question("status", "PICK_ONE", [SAFE]))
    assert dropped_parts(saved(text, FIRST), FIRST, second) == ([missing] if missing else [])


def test_a_part_that_the_submissions_version_lacks_is_unanswered_even_if_a_field_tool_sent_it():
    older = revision_of(form_of(question("status", "PICK_ONE", [SAFE])), {"status": "unsafe", "notes": "x"})
    assert matches(saved('status AND NOT status.unsafe AND NOT notes AND notes == "" AND notes <> 1', FIRST), older)


def test_evaluating_never_fails_whatever_type_a_question_had_in_the_submissions_version():
    revision = example_revision()
    tails = ["", " > 1", ' < "2026-01-01"', ' LIKE "%"', " >= [site]", " == [readings]", " < [rooms]"]
    names = ["rooms", "rooms.kitchen", "rooms.area", "rooms.kitchen.floor"]
    conditions = [saved(name + tail, example_form()) for name in names for tail in tails]
    for other in revision.form.questions:
        if other.key in revision.answers:
            kept = [each for each in revision.form.questions if each.key not in ("rooms", other.key)]
            form = replace(revision.form, questions=(*kept, replace(other, key="rooms")))
            older = replace(revision, form=form, answers=revision.answers | {"rooms": revision.answers[other.key]})
            results = [matches(condition, older) for condition in conditions]
            assert results[0]
            assert other.key == "rooms" or not any(results[len(tails) :])


AWKWARD = ["q1", "Q1", "Q2", "q2", "A1", "a1", "A2", "A01", "C1", "c1", "Q01", "and", "NOT", "Like", "Completed", "3"]
AWKWARD += ["a.b", "a b", "`", "a`b", "हिंदी", "اسم", "-", "x", '"', "{"]
keys = st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=4).filter(str.strip)
key_lists = st.lists(keys, min_size=1, max_size=4, unique=True)


@st.composite
def two_versions_and_references(draw):
    parts = {key: (draw(key_lists), draw(key_lists)) for key in draw(key_lists)}

    def version():
        def shuffled(items):
            return draw(st.permutations(list(items)))

        return form_of(
            *(
                question(key, "MATRIX", shuffled(rows), columns=[{"key": each} for each in shuffled(columns)])
                for key, (rows, columns) in shuffled(parts.items())
            )
        )

    every = [
        Reference(key, row, column)
        for key, (rows, columns) in parts.items()
        for row in (None, *rows)
        for column in (None, *columns)
    ]
    return version(), version(), draw(st.lists(st.sampled_from(every), min_size=2, max_size=2))


def meaning(condition):
    return [
        step
        if isinstance(step, str)
        else (step.subject.reference, step.operator, getattr(step.operand, "reference", None))
        for step in condition.steps
    ]


@given(two_versions_and_references(), st.sampled_from(["{} OR NOT({})", "{}<>[{}]", "!{}&&{} >= 1", "{} and {}"]))
def test_a_condition_prints_and_parses_back_to_itself_on_any_version(drawn, template):
    first, second, references = drawn
    # Written by position on a twin with tame keys, then aimed at the awkward parts: so printing has to respell.
    twin = form_of(question("t", "MATRIX", ["r"], columns=[{"key": "c"}]))
    tame = ["Q1" + ".A1" * (each.option is not None) + ".C1" * (each.column is not None) for each in references]
    condition, aims = saved(template.format(*tame), twin), iter(references)

    def aimed(check):
        subject = replace(check.subject, reference=next(aims))
        operand = replace(check.operand, reference=next(aims)) if hasattr(check.operand, "reference") else check.operand
        return replace(check, subject=subject, operand=operand)

    condition = replace(condition, steps=tuple(s if isinstance(s, str) else aimed(s) for s in condition.steps))
    for form in (first, second):
        shown = show_condition(condition, form)
        parsed = saved(shown, form)
        assert meaning(parsed) == meaning(condition)
        assert show_condition(parsed, form) == shown
        condition = parsed
