"""Applies what the field changed in a record to its submission, which the office may have corrected meanwhile."""

from typing import Any, NamedTuple

from formrelay.formats.entries import as_text, doubtful_pairs, pair_entries, sure_pairs
from formrelay.formats.xforms.answer_text import read_answer, takes_text
from formrelay.forms.answers import Answers, File, in_form_order
from formrelay.forms.model import Form, Question, question_at


class Filled(NamedTuple):
    """Answers, with the version of the form or repeat that gives them their shapes."""

    level: Form | Question
    answers: Answers


class _Answer(NamedTuple):
    question: Question
    value: Any


def merge(base: Filled, field: Filled, office: Filled, place: str = "") -> tuple[Answers, list[str]]:
    """The `office` answers with each change from `base` to `field`, shaped for the field's version of the form.

    Also gives the places, such as `kids[2].age`, at which a change by the office had to give way.
    """
    merged: Answers = {}
    overridden: list[str] = []
    sides = [_under_keys_of(field.level, each) for each in (base, field, office)]
    for key in in_form_order(sides[1] | sides[2] | sides[0], field.level.question_positions):
        unanswered = _Answer(question_at(field.level, key), None)
        was, sent, held = (each.get(key, unanswered) for each in sides)
        if sent.question.type == "REPEAT" and all(
            each.question.type == "REPEAT" or not each.value for each in (was, held)
        ):
            value, inner = _merge_entries(was, sent, held, place + key)
            overridden += inner
        elif held.value == was.value:
            value = sent.value
        elif _is_same(was, sent):
            value = _kept(was, sent, held)
        else:
            value = sent.value
            if not _is_same(held, sent) and not _is_same(held, was):
                overridden.append(place + key)
        if value:
            merged[key] = value
    return merged, overridden


def _under_keys_of(level: Form | Question, filled: Filled) -> dict[str, _Answer]:
    """Each answer by the key that its question has in another version, which may have renamed it."""
    answers = {key: _Answer(question_at(filled.level, key), value) for key, value in filled.answers.items()}
    if level is filled.level:
        return answers
    keys = {stable: question.key for question in level.questions for stable in question.stable_keys}
    return {
        next((keys[stable] for stable in answer.question.stable_keys if stable in keys), key): answer
        for key, answer in answers.items()
    }


def _merge_entries(was: _Answer, sent: _Answer, held: _Answer, place: str) -> tuple[list[Answers], list[str]]:
    base, field, office = (each.value or [] for each in (was, sent, held))
    if office == base:
        return field, []

    def merged(old: Answers, new: Answers, own: Answers, number: int) -> tuple[Answers, list[str]]:
        sides = Filled(was.question, old), Filled(sent.question, new), Filled(held.question, own)
        return merge(*sides, f"{place}[{number}].")

    field_to_base, office_to_base = _pair_with_base(was.question, base, field, office)
    base_to_office = {old: own for own, old in office_to_base.items()}
    base_to_field = {old: new for new, old in field_to_base.items()}
    # Each entry as its indexes in base, field and office. The office's order stands unless the field changed the order.
    rows = [(old, base_to_field.get(old), own) for own in range(len(office)) for old in [office_to_base.get(own, -1)]]
    from_field = [
        (old, new, base_to_office.get(old)) for new in range(len(field)) for old in [field_to_base.get(new, -1)]
    ]
    field_order = [old if old >= 0 else len(base) for old, _, _ in from_field]
    ordered = rows + from_field if field_order == sorted(field_order) else from_field + rows
    added_by_office = {as_text(office[own]) for own in range(len(office)) if own not in office_to_base}

    entries: list[Answers] = []
    overridden: list[str] = []
    for old, new, own in dict.fromkeys(ordered):
        before = base[old] if old >= 0 else {}
        entry, inner = merged(
            before, {} if new is None else field[new], {} if own is None else office[own], len(entries) + 1
        )
        if old >= 0 and new is None:  # the field removed it
            if own is not None and office[own] != before:
                overridden.append(f"{place}[{own + 1}] (removed)")
        elif old >= 0 and own is None:  # the office removed it, so only what the field changed comes back
            if entry:
                entries.append(entry)
                overridden.append(f"{place}[{len(entries)}]")
        elif own is not None or as_text(entry) not in added_by_office:
            entries.append(entry)
            overridden += inner
    return entries, overridden


def _pair_with_base(
    repeat: Question, base: list[Answers], field: list[Answers], office: list[Answers]
) -> tuple[dict[int, int], dict[int, int]]:
    """The index in `base` of each entry of the field, and of the office.

    An entry that may have replaced another counts as new where the other side's change would otherwise land on it.
    """
    field_pairs, office_pairs = (pair_entries(repeat, base, each) for each in (field, office))
    in_office = {old: own for own, old in office_pairs.items()}
    twins = {new: in_office[old] for new, old in field_pairs.items() if old in in_office}
    alike = sure_pairs(repeat, office, field, twins)  # such as one that both gave the same new name
    safe = {
        old for new, own in twins.items() if base[old := field_pairs[new]] in (field[new], office[own]) or new in alike
    }

    def trusted(entries: list[Answers], pairs: dict[int, int]) -> dict[int, int]:
        doubtful = doubtful_pairs(repeat, base, entries, pairs)
        return {now: old for now, old in pairs.items() if old in safe or now not in doubtful}

    return trusted(field, field_pairs), trusted(office, office_pairs)


def _is_same(one: _Answer, other: _Answer) -> bool:
    """Whether two answers say the same, also where a new version of the form gave the question another type."""
    if one.value is None or other.value is None or (isinstance(one.value, str) and isinstance(other.value, str)):
        return bool(one.value == other.value)
    types = {one.question.type, other.question.type}
    if types == {"FILE_UPLOAD"}:
        return len(one.value) == len(other.value) and all(map(_is_same_file, one.value, other.value))
    words, others = as_text(one.value).split(), as_text(other.value).split()
    return words == others if "RANKING" in types else sorted(words) == sorted(others)


def _is_same_file(one: File, other: File) -> bool:
    """Content that arrives late, or moves to another address, is still the same file."""
    return one["name"] == other["name"] and len({one.get("digest"), other.get("digest")} - {None}) < 2


def _kept(was: _Answer, sent: _Answer, held: _Answer) -> Any:
    """The office's answer, in the shape that the field's version of the form gives it."""
    old, new = held.question, sent.question
    if held.value is None:
        return None
    if old.type == new.type == was.question.type == "FILE_UPLOAD":
        sent_files = list(zip(was.value or (), sent.value or (), strict=True))
        return [next((now for before, now in sent_files if before == file), file) for file in held.value]
    if old.type == new.type and (takes_text(old), old.questions) == (takes_text(new), new.questions):
        return held.value
    if new.type == "FILE_UPLOAD":
        return [File(name=as_text(held.value), type=None, size=None)]
    return read_answer(new, as_text(held.value)) if takes_text(new) else sent.value
