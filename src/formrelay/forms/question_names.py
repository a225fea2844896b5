"""Finds a question by its key, its name or its path, such as `mother/age`, in any version of a form.

Which of two questions called `age` has that key depends on the versions that a server has seen. So a name that two
questions share means neither of them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.forms.model import Form, Question

_MOST_LISTED = 20


class QuestionNames:
    """The names of the questions in one version."""

    def __init__(self, form: Form) -> None:
        self.form = form

    def path(self, question: Question) -> str:
        if self.form.source in ("xform", "kobo"):
            return question.path or question.key
        return "/".join(map(self._name, (*self.form.repeats_around[question.key], question)))

    def find(self, name: str, within: Sequence[str] = ()) -> list[Question]:
        """The questions that a name could mean. Those in the repeats with the stable keys `within` come first."""
        keyed = self.form.by_key.get(name)
        if keyed and self.form.source == "json":
            return [keyed]
        named = self._by_name.get(name, [])
        for repeat in filter(None, map(self.form.by_stable_key.get, reversed(within))):
            if own := self._by_path.get(f"{self.path(repeat)}/{name}"):
                return [own]
            if inner := [each for each in named if self.form.is_inside(each, repeat)]:
                return inner
        at_path = self._by_path.get(name.removeprefix("/"))
        if at_path and name.startswith("/"):
            return [at_path]
        found = [at_path] if at_path else named
        return list({each.key: each for each in (*found, keyed) if each}.values())

    def names_of(self, question: Question) -> list[str]:
        """The names that could mean a question, the plainest first."""
        path = self.path(question)
        is_old_path = "/" in question.key and self.form.source != "json"
        return [path, "/" + path, question.key] if is_old_path else [question.key, path, "/" + path]

    def sure_name(self, question: Question) -> str:
        return next((name for name in self.names_of(question) if self.find(name) == [question]), question.key)

    def _name(self, question: Question) -> str:
        return (question.key if self.form.source == "surveyjs" else question.path or "").rpartition("/")[2] or (
            question.key
        )

    @cached_property
    def _by_path(self) -> dict[str, Question]:
        return {self.path(question): question for question in self.form.reading_order}

    @cached_property
    def _by_name(self) -> dict[str, list[Question]]:
        questions = defaultdict(list)
        for question in self.form.reading_order:
            questions[self._name(question)].append(question)
        return questions


class AllQuestions:
    """The questions of several versions, given newest first. A name means what it meant in the newest that has it."""

    def __init__(self, versions: Sequence[Form]) -> None:
        self._versions = [QuestionNames(form) for form in versions]

    def find(self, name: str, place: str) -> Question:
        """The one question that a name means. `place` begins the message if there is none, or more than one."""
        for names, found in self._found(name):
            if len(found) > 1:
                paths = " or ".join(map(names.sure_name, found[:_MOST_LISTED]))
                raise BadContent(f"{place}: {quoted(name)} could mean {len(found):,} questions. Write {paths}.")
            return found[0]
        for names in self._versions:
            if question := names.form.by_stable_key.get(name):
                return question
        valid = self._versions[0].form.by_key
        raise BadContent(f"{place}: there is no question {quoted(name)}.{suggestion(name, valid)}")

    def stable_keys(self, names: Iterable[str], place: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.find(name, place).stable_key for name in names))

    def listed(self) -> tuple[Question, ...]:
        """Every question once, with `name_of` as its key and no questions in it. Dropped ones come last."""
        questions: dict[str, Question] = {}
        for names in self._versions:
            for question in names.form.reading_order:
                questions.setdefault(question.stable_key, question)
        return tuple(replace(each, key=self.name_of(key), questions=()) for key, each in questions.items())

    def name_of(self, stable_key: str) -> str:
        """The newest name that `find` takes for this question and no other."""
        for names in self._versions:
            if question := names.form.by_stable_key.get(stable_key):
                for name in names.names_of(question):
                    if [each.stable_key for each in next(self._found(name), (names, []))[1]] == [question.stable_key]:
                        return name
        return stable_key

    def _found(self, name: str) -> Iterator[tuple[QuestionNames, list[Question]]]:
        return ((names, found) for names in self._versions if (found := names.find(name)))
