"""A destination's `only`: a revision cut down to some questions, so that nothing built from it can show the others."""

from collections.abc import Collection

from msgspec.structs import replace

from formrelay.forms.answers import Answers, Revision
from formrelay.forms.model import Form, Question


def select(revision: Revision, only: Collection[str] | None) -> Revision:
    """Keep only the questions of a revision that have these stable keys.

    A named repeat keeps all its questions. A repeat around a named question keeps its entries, with only that one.
    """
    if only is None:
        return revision
    form = select_form(revision.form, only)
    answers = _answers(form, revision.answers, _keys_in(revision.form, only))
    return replace(revision, form=form, answers=answers, comment=None)


def select_form(form: Form, only: Collection[str] | None) -> Form:
    return form if only is None else replace(form, questions=_questions(form.questions, _keys_in(form, only)))


def _keys_in(form: Form, only: Collection[str]) -> frozenset[str]:
    """The keys that some stable keys have in one version. One that it lacks may still name an undeclared answer."""
    declared = (form.by_stable_key[key].key for key in only if key in form.by_stable_key)
    return frozenset((*declared, *(key for key in only if key not in form.by_key)))


def _questions(questions: tuple[Question, ...], keys: frozenset[str]) -> tuple[Question, ...]:
    kept = []
    for question in questions:
        if question.key in keys:
            kept.append(question)
        elif inner := _questions(question.questions, keys):
            kept.append(replace(question, questions=inner))
    return tuple(kept)


def _answers(level: Form | Question, answers: Answers, keys: frozenset[str]) -> Answers:
    kept = {}
    for key, value in answers.items():
        if key in keys:
            kept[key] = value
        elif (position := level.question_positions.get(key)) is not None:
            kept[key] = [_answers(level.questions[position], entry, keys) for entry in value]
    return kept
