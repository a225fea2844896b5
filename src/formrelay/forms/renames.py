"""Follows each question through a form's versions, so that it keeps its stable key when its owner renames it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from msgspec.structs import replace

from formrelay.base.errors import BadContent, quoted
from formrelay.forms.model import Form, Question
from formrelay.forms.moves import Moves
from formrelay.forms.question_names import AllQuestions, QuestionNames


def read_renames(pairs: Sequence[str]) -> dict[str, str]:
    """Read pairs that are written `old=new`."""
    renamed: dict[str, str] = {}
    for pair in pairs:
        old, _, new = (name.strip() for name in pair.partition("="))
        if not old or not new:
            raise BadContent(f"renamed: expected old=new, such as depth=depth_m, but got {quoted(pair)}.")
        if renamed.setdefault(old, new) != new:
            raise BadContent(f"renamed: {quoted(old)} cannot become both {quoted(renamed[old])} and {quoted(new)}.")
    return renamed


def follow_renames(form: Form, earlier: Sequence[Form], renamed: Mapping[str, str]) -> Form:
    """Tie each question to the one that it continues in the `earlier` versions, which come newest first.

    That is the one that `renamed` gives, or else the last that it is the same as, unless another continues that.
    """
    continued = _renamed_questions(form, earlier, renamed)
    saved_as = {key: list(old.stable_keys) for key, old in continued.items()}
    taken = {stable for keys in saved_as.values() for stable in keys}
    seen: set[str] = set()
    issued: set[str] = set()
    names: dict[str, list[str]] = defaultdict(list)
    for version in earlier:
        for old, new in _successors(version, form):
            issued.update(old.stable_keys)
            names[old.stable_key].append(old.path or old.key)
            if new and new.key not in seen:
                seen.add(new.key)
                if taken.isdisjoint(old.stable_keys):
                    saved_as.setdefault(new.key, []).extend(old.stable_keys)
                    taken.update(old.stable_keys)
    in_use = {question.path or question.key for question in form.reading_order}

    def followed(question: Question) -> Question:
        key, name = question.key, _last_name(question.path or question.key)
        if key not in saved_as:
            spare = (f"{key}#{number}" for number in count(2))
            unused = (each for each in spare if each not in issued and each not in form.by_key)
            saved_as[key] = [next(unused) if key in issued else key]
        former = (each for each in names[saved_as[key][0]] if each not in in_use and _last_name(each) != name)
        return replace(
            question,
            saved_as=() if saved_as[key] == [key] else tuple(saved_as[key]),
            former_names=tuple(dict.fromkeys(former)),
            questions=tuple(map(followed, question.questions)),
        )

    return replace(form, questions=tuple(map(followed, form.questions)))


def _successors(version: Form, form: Form) -> Iterator[tuple[Question, Question | None]]:
    """Each question of an earlier version, with the one that it is in `form`, if any.

    Where questions have paths, the key is not enough: the mother's `age` gets that of the child's once that is dropped.
    """
    if not {version.source, form.source} <= {"xform", "kobo"}:
        yield from ((old, form.by_key.get(old.key)) for old in version.reading_order)
        return
    by_path, moves = {question.path: question for question in form.reading_order}, Moves(version, form)
    for old in version.reading_order:
        keyed = form.by_key.get(old.key)
        yield old, by_path.get(old.path) or (keyed if keyed and moves.is_certain(old, keyed) else None)


def uses_former_name(level: Form | Question, answers: Any) -> bool:
    """Whether answers in JSON call a question by a name that it had before it was renamed, and not by its own."""
    if not isinstance(answers, dict):
        return False
    for question in _renamed_in(level):
        own = _name_in_json(question.path or question.key)
        given = answers.get(question.key, answers.get(own))
        if given is None and any(_name_in_json(name) in answers for name in question.former_names):
            return True
        if question.questions and isinstance(given, list) and any(uses_former_name(question, e) for e in given):
            return True
    return False


def _renamed_in(level: Form | Question) -> list[Question]:
    """The questions of one level that were renamed, or hold one that was. Cached, since each submission asks."""
    cache = vars(level)
    if __name__ not in cache:
        cache[__name__] = [each for each in level.questions if each.former_names or _renamed_in(each)]
    renamed: list[Question] = cache[__name__]
    return renamed


def _name_in_json(path: str) -> str:
    return _last_name(path).partition("#")[0]  # a SurveyJS question's path may end in a mark


def _last_name(path: str) -> str:
    return path.rpartition("/")[2]


def _renamed_questions(form: Form, earlier: Sequence[Form], renamed: Mapping[str, str]) -> dict[str, Question]:
    """The earlier question that each renamed one continues, by its new key."""
    if not renamed:
        return {}
    if not earlier:
        raise BadContent(f"renamed: there is no form {quoted(form.key)} yet, so nothing can have been renamed.")
    old_questions, new_questions = AllQuestions(earlier), AllQuestions([form])
    older = [QuestionNames(version) for version in earlier[1:]]
    continued: dict[str, Question] = {}
    old_names: dict[str, str] = {}
    for old_name, new_name in renamed.items():
        old = old_questions.find(old_name, "renamed, in the published versions")
        new = new_questions.find(new_name, "renamed, in this file")
        if _was_renamed_before(old_name, new, earlier[0], older):
            continue
        if (old.type == "REPEAT") != (new.type == "REPEAT"):
            raise BadContent(f"renamed: only one of {quoted(old_name)} and {quoted(new_name)} is a repeat.")
        if new.key in continued or old.stable_key in old_names:
            other = old_names.get(old.stable_key) or old_names[continued[new.key].stable_key]
            raise BadContent(
                f"renamed: {quoted(other)} and {quoted(old_name)} are one question, or would become one. Leave one out."
            )
        continued[new.key], old_names[old.stable_key] = old, old_name
    for key, old in continued.items():
        other_question = earlier[0].by_key.get(key)
        stays = old.key in form.by_key and old.key not in continued
        if stays and other_question and other_question.stable_key not in old_names:
            raise BadContent(
                f"renamed: {quoted(old.key)} and {quoted(key)} are two questions, here and in the newest version."
            )
    return continued


def _was_renamed_before(old_name: str, new: Question, newest: Form, older: Sequence[QuestionNames]) -> bool:
    """Whether a rename is only being repeated. Applied again, it would take the question that has `old_name` now."""
    published = newest.by_key.get(new.key)
    return (
        published is not None
        and published.text == new.text
        and any(each.stable_key == published.stable_key for names in older for each in names.find(old_name))
    )
