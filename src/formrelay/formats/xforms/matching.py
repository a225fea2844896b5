"""Matches what an ODK or Kobo record holds with a form's questions. Whatever finds no question is kept as text.

A value goes to the question at its path. Groups are renamed between versions, so failing that it goes to the question
of its name that is still free, as long as there is no doubt which.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from formrelay.base import exact_json
from formrelay.base.limits import Limits
from formrelay.formats.xforms.paths import is_metadata, name_in, shared_names
from formrelay.forms.answers import Answers, File, in_form_order
from formrelay.forms.model import BOX_TYPES, PICK_MANY_TYPES, PICK_ONE_TYPES, Form, Question

_PLACES_TO_ANSWERS = 8  # how much longer than a record its places may be
_MAX_CANDIDATES = 100  # questions compared for one value, so that the cost follows the record and not the form


class Node(Struct, gc=False):
    """A value, a group or one entry of a repeat, as the tool sent it."""

    path: str  # kids/name
    place: str  # the path with the number of each entry after the first: kids[2]/name
    text: str = ""
    children: Sequence["Node"] = ()


class Places:
    """Limits the total size of a record's places. Each repeats the names above it, so they could take gigabytes."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._size = 0

    def counted(self, place: str) -> str:
        self._size += len(place)
        self._limits.check("answers_bytes", self._size // _PLACES_TO_ANSWERS, "The size of the answers' full names")
        return place


FindFile = Callable[[Node], File]


def match_answers(form: Form, nodes: Sequence[Node], find_file: FindFile) -> Answers:
    # Kept on the form, as a cached property is: a form is too large to hash for each record.
    cache = vars(form)
    if __name__ not in cache:
        cache[__name__] = _Level(form, frozenset(form.display_only))
    level: _Level = cache[__name__]
    return level.answers(nodes, find_file)


def sent_digest(nodes: Sequence[Node]) -> str:
    return exact_json.digest(sorted((node.place, node.text.strip()) for node in values_in(nodes)))


def values_in(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        if node.text.strip() and not is_metadata(node.path):
            yield node
        if node.children:
            yield from values_in(node.children)


def _path(question: Question) -> str:
    return question.path or question.key


def _takes_text(question: Question) -> bool:
    """Whether one text can answer a question. ODK and Kobo records cannot express a grid or a lookup."""
    if question.type in BOX_TYPES or question.type == "RATE_SCALE":
        return not question.options
    return question.type not in ("MATRIX", "LOOKUP", "MULTIPLE_LOOKUP", "REPEAT")


class _Level:
    """The top level of a form, or a repeat."""

    def __init__(self, holder: Form | Question, notes: frozenset[str]) -> None:
        self._positions = holder.question_positions
        self._notes = notes
        self._questions = _Lookup([each for each in holder.questions if _takes_text(each)])
        repeats = [each for each in holder.questions if each.type == "REPEAT"]
        self._repeats = _Lookup(repeats)
        self._levels = {repeat.key: _Level(repeat, notes) for repeat in repeats}
        self._groups = {
            path[:end] for path in map(_path, holder.questions) for end, letter in enumerate(path) if letter == "/"
        }
        self._repeats_holding: dict[str, list[Question]] = defaultdict(list)
        for repeat in repeats:
            for name in {name_in(_path(each)) for each in repeat.questions} - self._questions.by_name.keys():
                self._repeats_holding[name].append(repeat)

    def answers(self, nodes: Sequence[Node], find_file: FindFile) -> Answers:
        answers: Answers = {}
        values: list[Node] = []
        self._gather(nodes, values, answers, find_file)
        matched: dict[str, Node] = {}
        moved = []
        for node in values:
            question = self._questions.by_path.get(node.path)
            if question is not None and question.key not in matched:
                matched[question.key] = node
                if node.text.strip():
                    answers[question.key] = _stored(question, node, find_file)
            elif node.text.strip() and node.path not in self._notes:
                moved.append(node)
        undeclared = []
        for node in moved:
            if question := self._questions.by_same_name(node.path, taken=matched):
                matched[question.key] = node
                answers[question.key] = _stored(question, node, find_file)
            else:
                undeclared.append(node)
        answers = {key: answers[key] for key in in_form_order(answers, self._positions)}
        for node in undeclared:
            answers[self._spare_key(node, answers)] = node.text
        return answers

    def _gather(self, nodes: Sequence[Node], values: list[Node], answers: Answers, find_file: FindFile) -> None:
        """Read the entries of repeats into `answers`, and list the values of all groups in `values`."""
        for node in nodes:
            if is_metadata(node.path):
                continue
            if node.text.strip() or not node.children:
                values.append(node)
            if not node.children and (node.text.strip() or node.path in self._questions.by_path):
                continue
            if repeat := self._repeat(node):
                answers.setdefault(repeat.key, []).append(self._levels[repeat.key].answers(node.children, find_file))
            else:
                self._gather(node.children, values, answers, find_file)

    def _repeat(self, node: Node) -> Question | None:
        if repeat := self._repeats.by_path.get(node.path):
            return repeat
        if node.path in self._groups:
            return None
        if any(each.children and name_in(each.path) in self._repeats.by_name for each in node.children):
            return None  # a group around a repeat
        if repeat := self._repeats.by_same_name(node.path, taken={}):
            return repeat
        names = [name_in(each.path) for each in node.children]
        if any(name in self._questions.by_name for name in names):
            return None
        # A repeat under another name is known by its questions.
        holders = {each.key: each for name in names for each in self._repeats_holding.get(name, ())[:2]}
        return holders.popitem()[1] if len(holders) == 1 else None

    def _spare_key(self, node: Node, answers: Answers) -> str:
        key = name_in(node.path) or node.place
        if key in answers or key in self._positions:
            key = node.place
        while key in answers or key in self._positions or not key.strip():
            key = "/" + key
        return key


class _Lookup:
    def __init__(self, questions: Sequence[Question]) -> None:
        self.by_path = {_path(question): question for question in questions}
        self.by_name: dict[str, list[Question]] = {}
        for path, question in self.by_path.items():
            self.by_name.setdefault(name_in(path), []).append(question)

    def by_same_name(self, path: str, taken: dict[str, Node]) -> Question | None:
        candidates = self.by_name.get(name_in(path), ())
        if len(candidates) > _MAX_CANDIDATES:
            return None
        similarity = Counter(
            {_path(each): shared_names(path, _path(each)) for each in candidates if each.key not in taken}
        )
        best = similarity.most_common(2)
        if not best or (len(best) == 2 and best[0][1] == best[1][1]):
            return None
        return self.by_path[best[0][0]]


def _stored(question: Question, node: Node, find_file: FindFile) -> Any:
    if question.type in BOX_TYPES:
        return node.text
    if question.type == "FILE_UPLOAD":
        return [find_file(node)]
    text, positions = node.text.strip(), question.option_positions
    keys = [text] if text in positions else list(dict.fromkeys(text.split()))
    if question.type == "RANKING":
        return keys
    # A pick-one may have taken several choices in the version that the record was made on.
    several = question.type in PICK_ONE_TYPES and len(keys) > 1 and all(key in positions for key in keys)
    return in_form_order(keys, positions) if several or question.type in PICK_MANY_TYPES else text
