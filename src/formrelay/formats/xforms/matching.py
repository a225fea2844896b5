"""Matches what an ODK or Kobo record holds with a form's questions. Whatever finds no question is kept as text.

A value goes to the question at its path, and never to another question just because that has its name: the child's age
is not the mother's. Only a whole group can be recognised under another name, see `_Level._renamed_groups`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from formrelay.base import exact_json
from formrelay.base.limits import Limits
from formrelay.formats.xforms.answer_text import chosen_keys, read_answer, takes_text
from formrelay.formats.xforms.paths import is_metadata, name_in
from formrelay.forms.answers import Answers, File, in_form_order
from formrelay.forms.model import Form, Question

_PLACES_TO_ANSWERS = 8  # how much longer than a record its places may be
_MAX_CANDIDATES = 100  # groups compared with one of a record, so that the cost follows the record and not the form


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
_FileAnswers = dict[int, list[File]]  # by the id() of their nodes; each is empty until its file is found


def match_answers(form: Form, nodes: Sequence[Node], find_file: FindFile) -> Answers:
    """`find_file` is called in the record's order, which is all that tells files of one name apart."""
    file_answers: _FileAnswers = {}
    answers = _top_level(form).answers(nodes, "", file_answers)
    for node in values_in(nodes) if file_answers else ():
        if id(node) in file_answers:
            file_answers[id(node)].append(find_file(node))
    return answers


def misfits(form: Form, nodes: Sequence[Node]) -> set[str]:
    """The places of the values for which a version of a form has no question, or not the chosen option."""
    level = _top_level(form)
    return {node.place for node in values_in(nodes) if not level.declares(node)}


def _top_level(form: Form) -> "_Level":
    # Kept on the form, as a cached property is: a form is too large to hash for each record.
    cache = vars(form)
    if __name__ not in cache:
        cache[__name__] = _Level(form, form, frozenset(form.display_only))
    level: _Level = cache[__name__]
    return level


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


def _group_of(path: str) -> str:
    return path.rpartition("/")[0]


def _with_groups(paths: Iterable[str]) -> set[str]:
    """The paths, and those of all groups around them."""
    found = {""}
    for path in paths:
        while path not in found:
            found.add(path)
            path = _group_of(path)
    return found


class _Level:
    """The top level of a form, or a repeat."""

    def __init__(self, form: Form, holder: Form | Question, notes: frozenset[str]) -> None:
        self._path = "" if isinstance(holder, Form) else _path(holder)
        self._positions = holder.question_positions
        self._keys = form.by_key
        self._notes = notes
        self._note_names = {name_in(path) for path in notes}
        self._has_paths = form.source in ("xform", "kobo")  # other forms know a question by its name alone
        questions = [each for each in holder.questions if each.type == "REPEAT" or takes_text(each)]
        self._by_path = {_path(each): each for each in questions}
        self._renamed = {former: _path(each) for each in questions for former in each.former_names}
        self._levels = {each.key: _Level(form, each, notes) for each in questions if each.type == "REPEAT"}
        self._repeat_names = {name_in(level._path) for level in self._levels.values()}
        self._at_any_depth = dict(self._by_path)
        for level in self._levels.values():
            self._at_any_depth |= level._at_any_depth
        self._groups = _with_groups([self._path, *map(_group_of, self._by_path)])
        self._groups_with_name: dict[str, list[str]] = defaultdict(list)
        for path in self._by_path:
            self._groups_with_name[name_in(path)].append(_group_of(path))

    def declares(self, node: Node) -> bool:
        question = self._at_any_depth.get(node.path if self._has_paths else name_in(node.path))
        if question is None or question.type == "REPEAT":
            return node.path in self._notes
        return not question.options or all(key in question.option_positions for key in chosen_keys(question, node.text))

    def answers(self, nodes: Sequence[Node], entry_path: str, file_answers: _FileAnswers) -> Answers:
        """Read a record, or the entry of this repeat that the record has at `entry_path`."""
        members = [(self._path + node.path[len(entry_path) :], node) for node in self._members(nodes)]
        strays = [(path, node) for path, node in members if path not in self._by_path and self._is_answer(path, node)]
        moved = self._moved(strays, members) if strays else {}
        answers: Answers = {}
        undeclared: list[Node] = []
        for path, node in members:
            question, text = self._by_path.get(moved.get(path, path)), node.text.strip()
            if question and question.type == "REPEAT" and not text:
                entry = self._levels[question.key].answers(node.children, node.path, file_answers)
                answers.setdefault(question.key, []).append(entry)
            elif question and question.type != "REPEAT" and text and question.key not in answers:
                is_file = question.type == "FILE_UPLOAD"
                answers[question.key] = (
                    file_answers.setdefault(id(node), []) if is_file else read_answer(question, node.text)
                )
            elif self._is_answer(path, node):
                undeclared += [node] if text else values_in(node.children)
        answers = {key: answers[key] for key in in_form_order(answers, self._positions)}
        for node in undeclared:
            answers[self._spare_key(node, answers)] = node.text
        return answers

    def _members(self, nodes: Sequence[Node]) -> Iterator[Node]:
        """The values of all groups, and whatever may be an entry of one of this level's repeats."""
        for node in nodes:
            if is_metadata(node.path):
                continue
            is_entry = bool(node.children) and not node.text.strip() and self._may_be_entry(node)
            if is_entry or node.text.strip() or not node.children:
                yield node
            if node.children and not is_entry:
                yield from self._members(node.children)

    def _may_be_entry(self, node: Node) -> bool:
        name = name_in(node.path)
        if name not in self._repeat_names or node.path in self._groups:
            return False
        # A group around a repeat often has the repeat's name.
        return node.path in self._by_path or not any(e.children and name_in(e.path) == name for e in node.children)

    def _is_answer(self, path: str, node: Node) -> bool:
        return bool(node.children or node.text.strip()) and path not in self._notes

    def _moved(self, strays: list[tuple[str, Node]], members: list[tuple[str, Node]]) -> dict[str, str]:
        """For values and entries with no question at their path, the path of a question that is certainly theirs."""
        paths, present = {path for path, _ in strays}, _with_groups(path for path, _ in members)
        if self._has_paths:
            groups = self._renamed_groups(strays, members, present)
            moved = {path: f"{groups[_group_of(path)]}/{name_in(path)}" for path in paths if _group_of(path) in groups}
        else:
            names = Counter(map(name_in, paths))
            moved = {path: name_in(path) for path in paths if names[name_in(path)] == 1}
        moved |= {path: self._renamed[path] for path in paths & self._renamed.keys()}
        return {old: new for old, new in moved.items() if new not in present}

    def _renamed_groups(
        self, strays: list[tuple[str, Node]], members: list[tuple[str, Node]], present: set[str]
    ) -> dict[str, str]:
        """Pair groups that only the record has with groups that only the form has.

        The form's group must have each of the record's questions, answered or not. Neither may have another partner.
        """
        names: dict[str, set[str]] = defaultdict(set)
        for path, _ in strays:
            names[_group_of(path)].add(name_in(path))
        for path, _ in members:
            if _group_of(path) in names and name_in(path) not in self._note_names:
                names[_group_of(path)].add(name_in(path))
        repeats = {_group_of(path) for path, node in strays if _group_of(node.place).endswith("]")}
        renamed = {}
        for group in names.keys() - self._groups - repeats:
            candidates = self._groups_with_name.get(min(names[group]), [])
            if len(candidates) <= _MAX_CANDIDATES:
                fitting = [each for each in candidates if all(f"{each}/{n}" in self._by_path for n in names[group])]
                if len(fitting) == 1 and fitting[0] not in present:
                    renamed[group] = fitting[0]
        partners = Counter(renamed.values())
        return {old: new for old, new in renamed.items() if partners[new] == 1}

    def _spare_key(self, node: Node, answers: Answers) -> str:
        """A key that no question has at any depth, so that no condition or `only` takes the answer for that one's."""
        key = name_in(node.path) or node.place
        if key in answers or key in self._keys:
            key = node.place
        while key in answers or key in self._keys or not key.strip():
            key = "/" + key
        return key
