"""Paths such as `group/name`, by which ODK and Kobo identify a question, and the keys that are made from them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from formrelay.forms.model import Form, Question, walk
from formrelay.forms.moves import Moves

_MAX_PAIRS = 250_000  # of questions with the same name that are compared; more are paired in order


def name_in(path: str) -> str:
    return path.rpartition("/")[2]


def resolve(reference: str, context: str) -> str:
    """A reference as a path below the root, without namespace prefixes. A relative one starts at `context`."""
    steps = "/".join(step.rpartition(":")[2] for step in reference.strip().split("/"))
    return posixpath.normpath(posixpath.join("/root", context, steps)).lstrip("/").partition("/")[2]


def with_keys(questions: tuple[Question, ...], kept: dict[str, str]) -> tuple[Question, ...]:
    """Key each question by its name, or by its path where the name is taken. `kept` fixes keys by path."""
    keys, taken = dict(kept), set(kept.values())
    for path in _by_path(walk(questions)):
        if path not in keys:
            key = path if name_in(path) in taken else name_in(path)
            while key in taken:  # outside any group, the path is the name
                key = "/" + key
            keys[path] = key
            taken.add(key)

    def keyed(question: Question) -> Question:
        return replace(question, key=keys[question.path or ""], questions=tuple(map(keyed, question.questions)))

    return tuple(map(keyed, questions))


def keep_keys(form: Form, previous: Form | None) -> Form:
    """Give each question the key that it had in the previous version, also if it has clearly moved."""
    if previous is None or not {form.source, previous.source} <= {"xform", "kobo"}:
        return form
    old, new = _by_path(previous.reading_order), _by_path(form.reading_order)
    kept = {path: old[path].key for path in new if path in old}
    left, added = _missing_by_name(old, new), _missing_by_name(new, old)
    moves = Moves(previous, form)

    def similarity(pair: tuple[str, str]) -> tuple[bool, int, int]:
        before, after = pair
        neighbours = moves.shared_names(old[before], new[after])
        return old[before].text == new[after].text, neighbours, shared_names(before, after)

    for name, paths in added.items():
        if len(left[name]) * len(paths) > _MAX_PAIRS:
            pairs = list(zip(left[name], paths, strict=False))
        else:
            pairs = sorted(((before, after) for before in left[name] for after in paths), key=similarity, reverse=True)
        for before, after in pairs:
            if before in old and after not in kept and moves.is_certain(old[before], new[after]):
                kept[after] = old.pop(before).key
    return replace(form, questions=with_keys(form.questions, kept))


def shared_names(path: str, other: str) -> int:
    return len(set(path.split("/")) & set(other.split("/")))


def _by_path(questions: Iterable[Question]) -> dict[str, Question]:
    return {question.path or "": question for question in questions}


def _missing_by_name(questions: dict[str, Question], without: dict[str, Question]) -> dict[tuple[str, bool], list[str]]:
    paths = defaultdict(list)
    for path, question in questions.items():
        if path not in without:
            paths[name_in(path), question.type == "REPEAT"].append(path)
    return paths


_METADATA_PATHS = re.compile(r"(meta|formhub)/.*|.*/meta/(entity(/.*)?|instanceID)|__version__|_version_(_[0-9]+)?")


def is_metadata(path: str) -> bool:
    """Whether a path holds what ODK or Kobo writes into a record for its own use, and not an answer."""
    return _METADATA_PATHS.fullmatch(path) is not None
