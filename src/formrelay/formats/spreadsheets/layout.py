"""Decides what each column of a table holds: an answer, a piece of one, the tool's own data or an undeclared answer."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from formrelay.base.errors import BadContent, quoted
from formrelay.formats.spreadsheets.dialects import Dialect
from formrelay.formats.spreadsheets.headings import ENVELOPE, Headings, Target
from formrelay.formats.spreadsheets.names import bare, folded
from formrelay.forms.model import PICK_MANY_TYPES, Form, Question, has_rows

_AXES = {"latitude": 0, "longitude": 1, "altitude": 2, "precision": 3, "accuracy": 3}
_COORDINATE = re.compile(rf"(.+)[-_]({'|'.join(_AXES)})", re.IGNORECASE | re.DOTALL)
_GRID_ROW = re.compile(r"(.*?)\s*\[(.+)\]", re.DOTALL)
_SEPARATOR = re.compile(r"[/.-]")
_MOST_CUTS = 40
_LIKENESS = 0.8


class Use(NamedTuple):
    """What a column gives to an answer: all of it, whether one choice was made, one coordinate, or a file's link."""

    target: Target
    kind: Literal["answer", "choice", "coordinate", "link"] = "answer"
    part: str | int = ""  # the choice's key, or the coordinate's position
    by_text: bool = False  # the heading is a label, so the cells hold labels too


def _as_path(heading: str) -> str:
    return _SEPARATOR.sub("/", heading)


def _cuts(heading: str) -> Iterator[tuple[str, str, str]]:
    """Each way to cut a heading at a separator. Names and labels may have such characters of their own."""
    for _, cut in zip(range(_MOST_CUTS), _SEPARATOR.finditer(heading), strict=False):
        yield heading[: cut.start()], cut[0], heading[cut.end() :]


class Finder:
    """Finds what a heading of an export can mean, among the questions of a form's top level or of one repeat."""

    def __init__(self, level: Form | Question, headings: Sequence[str] = ()) -> None:
        """`headings` show whether the table has names or labels, since one question's name may be another's label."""
        self._by_name: defaultdict[str, list[Question]] = defaultdict(list)
        self._by_text: defaultdict[str, list[Question]] = defaultdict(list)
        self._by_bare_text: defaultdict[str, list[Question]] = defaultdict(list)
        self._by_bare_path: defaultdict[str, list[Question]] = defaultdict(list)
        self._grid_rows: defaultdict[str, list[Use]] = defaultdict(list)
        above = f"{level.path}/" if isinstance(level, Question) else ""
        for question in level.questions:
            if has_rows(question) and question.type != "MATRIX":
                for row in question.options:
                    use = Use(Target(("answers", question.key, row.key), question, row), by_text=True)
                    self._grid_rows[bare(row.text)].append(use)
                    self._grid_rows[f"{bare(question.text)}[{bare(row.text)}]"].append(use)
            elif question.type != "REPEAT" and not has_rows(question):
                paths = (question.path or question.key, *question.former_names)
                names = {each for path in paths for each in (path, path.removeprefix(above), path.rpartition("/")[2])}
                for name in set(map(_as_path, names)):
                    self._by_name[name].append(question)
                self._by_bare_path[bare(paths[0])].append(question)
                self._by_text[question.text.strip()].append(question)
                self._by_bare_text[bare(question.text)].append(question)
        self._has_labels = sum((each in self._by_text) - (_as_path(each) in self._by_name) for each in headings) > 0

    def exact(self, heading: str) -> list[Use]:
        """The questions that have the heading as their path, name or label, in the order of the form."""
        named = self._by_name.get(_as_path(heading))
        if named and not (self._has_labels and heading in self._by_text):
            return _uses(named, by_text=False)
        return _uses(self._by_text.get(heading, ()), by_text=True)

    def loose(self, heading: str) -> list[Use]:
        """What a heading means as a label or path in other formatting, a label after its groups, or a row of a grid."""
        if questions := bare(heading) and self._by_bare_text.get(bare(heading)):
            return _uses(questions, by_text=True)
        if questions := bare(heading) and self._by_bare_path.get(bare(heading)):
            return _uses(questions, by_text=False)
        row = _GRID_ROW.fullmatch(heading)
        if rows := self._grid_rows.get(f"{bare(row[1])}[{bare(row[2])}]" if row else bare(heading)):
            return rows
        for _, separator, last in _cuts(heading):
            # A known name in another group is another question, unless the form does not say where its questions are.
            if unplaced := [each for each in self._by_name.get(last, ()) if each.path is None and " " not in heading]:
                return _uses(unplaced, by_text=False)
            if separator == "/" and (labelled := self._by_text.get(last.strip())):
                return _uses(labelled, by_text=True)
        return []

    def pieces(self, heading: str) -> list[Use]:
        """What a heading means as one column of a split answer."""
        if coordinate := _COORDINATE.fullmatch(heading):
            whole, axis = coordinate[1], _AXES[coordinate[2].lower()]
            uses = self._whole(whole) or self._whole(re.sub(r"(^|[/.])_", r"\1", whole))
            if places := [use for use in uses if use.target.question and use.target.question.input == "geo"]:
                return [Use(use.target, "coordinate", axis) for use in places]
        if heading.endswith("_URL"):
            uses = self._whole(heading.removesuffix("_URL"))
            return [Use(use.target, "link") for use in uses if _type(use) == "FILE_UPLOAD"]
        dropped: list[Use] = []
        for whole, separator, name in _cuts(heading):
            uses = [use for use in self._whole(whole) if _type(use) in PICK_MANY_TYPES]
            if choices := [Use(use.target, "choice", key) for use in uses if (key := _choice_key(use, name))]:
                return choices
            if separator == "/":
                dropped = dropped or [Use(use.target, "choice", name) for use in uses]
        return dropped

    def _whole(self, heading: str) -> list[Use]:
        return self.exact(heading) or self.loose(heading)


def _uses(questions: Sequence[Question], *, by_text: bool) -> list[Use]:
    return [Use(Target(("answers", question.key), question), by_text=by_text) for question in questions]


def _type(use: Use) -> str | None:
    return use.target.question.type if use.target.question else None


def _choice_key(use: Use, name: str) -> str | None:
    question = use.target.question
    assert question
    by_key = name if name in question.option_positions else None
    if by_key and not use.by_text:
        return by_key
    return next((option.key for option in question.options if folded(option.text) == folded(name)), by_key)


class Layout:
    """The meaning of a table's columns, each by its position."""

    def __init__(self, headings: Sequence[str], level: Form | Question, dialect: Dialect) -> None:
        self._headings = headings
        self._level = level
        self._dialect = dialect
        self._named = Headings(level)
        self._finder = Finder(level, headings)
        self.uses: dict[int, Use] = {}
        self._taken: dict[object, int] = {}
        self.own: dict[str, int] = {}
        for at, heading in list(enumerate(headings))[:: 1 if dialect.own_columns_first else -1]:
            if dialect.owns(heading):
                self.own.setdefault(heading, at)
        self._match(sorted(set(range(len(headings))) - set(self.own.values())))
        self.undeclared: dict[int, str] = {}  # the key under which each is kept
        keys = set(level.question_positions)
        for at, heading in enumerate(headings):
            if at not in self.uses and self.own.get(heading) != at:
                name = heading.rpartition("/")[2] if dialect.writes_xml_values and " " not in heading else heading
                key = name if name and name not in keys else heading
                while key in keys:
                    key = "/" + key
                self.undeclared[at] = key
                keys.add(key)

    def _match(self, columns: list[int]) -> None:
        """Give columns their uses. A surer kind of match goes first, so that a looser one cannot take its question."""
        headings, finder = self._headings, self._finder
        if self._dialect.is_export:
            self._assign({at: finder.exact(headings[at]) for at in columns})
            self._assign({at: finder.pieces(headings[at]) for at in columns if at not in self.uses})
        for at in columns:
            target = None if at in self.uses else self._target(headings[at])
            if target and (not self._dialect.is_export or self._is_free(Use(target))):
                self._take(at, Use(target))
        for find in (finder.exact, finder.pieces, finder.loose, self._renumbered):
            self._assign({at: find(headings[at]) for at in columns if at not in self.uses})
        # A form may ask for what the tool records too, such as the time.
        self._assign({at: finder.exact(heading) for heading, at in self.own.items()})

    def _target(self, heading: str) -> Target | None:
        try:
            target = self._named.find(heading)
        except BadContent as error:
            raise BadContent(f"the heading {error}") from None
        # An export has its own columns for the key and the time, so a heading such as "Completed" is a question's.
        return None if target and not target.question and self._dialect.is_export else target

    def _renumbered(self, heading: str) -> list[Use]:
        """Microsoft Forms makes a heading that it has used already unique with a number: "Name2"."""
        first = heading.rstrip("0123456789").strip()
        return self._finder.exact(first) if first != heading and first in self._headings else []

    def _assign(self, meanings: dict[int, list[Use]]) -> None:
        """Where several questions share a heading, its columns are in the order of the form."""
        counts = Counter(self._headings[at] for at in meanings)
        for at, uses in sorted(meanings.items(), key=lambda item: len(item[1])):
            heading, free = self._headings[at], [use for use in uses if self._is_free(use)]
            if len(free) > counts[heading] and self.own.get(heading) != at:
                first, second = (quoted(str(use.target.path[1])) for use in free[:2])
                raise BadContent(f"the heading {quoted(heading)} could be {first} or {second}. Write the exact key.")
            if free:
                self._take(at, free[0])
            counts[heading] -= 1

    def _is_free(self, use: Use) -> bool:
        return (use.target.path, use.kind, use.part) not in self._taken

    def _take(self, at: int, use: Use) -> None:
        first = self._taken.setdefault((use.target.path, use.kind, use.part), at)
        if first != at:
            both = f"{quoted(self._headings[first])} and {quoted(self._headings[at])}"
            raise BadContent(f"the columns {both} hold the same answer. Delete one.")
        self.uses[at] = use

    @property
    def has_answers(self) -> bool:
        return any(use.target.question for use in self.uses.values())

    def advice(self, heading: str) -> str:
        return self._named.advice(heading)

    def near_miss(self, heading: str) -> str | None:
        """The advice for an unknown heading that resembles something which has no column."""
        if not self._dialect.is_export and (incomplete := self._named.incomplete(heading)):
            return incomplete
        taken = {use.target.path for use in self.uses.values()}
        missing = {} if self._dialect.is_export else {name: name for name in ENVELOPE if (name,) not in taken}
        for target, example in self._named.examples():
            is_elsewhere = self._dialect.is_export and 0 in target.path  # an export has entries in other tables
            if target.question and target.path not in taken and not is_elsewhere:
                whole = () if target.option else (target.question.text, target.question.path or "")
                missing |= {bare(name): example for name in (example, *whole) if bare(name)}
        for name in dict.fromkeys((bare(heading), bare(_SEPARATOR.split(heading)[-1] * (" " not in heading)))):
            swapped = [each for each in missing if len(each) == len(name) > 3 and sorted(each) == sorted(name)]
            if close := difflib.get_close_matches(name, missing, 1, _LIKENESS) or swapped:
                return f" Did you mean {quoted(missing[close[0]])}?"
        return None
