"""Merges a draft with a revision that somebody else saved first, for the person to check before saving again."""

from typing import Any

from msgspec import Struct

from formrelay.forms.answers import Answers, Revision
from formrelay.forms.model import Form, Question, has_rows, question_at
from formrelay.forms.uploads import Upload
from formrelay.reports.changes import Change, changes
from formrelay.web.console.submissions.editor.drafts import Entry, Sent, changed, is_same
from formrelay.web.console.submissions.editor.fields import packed


class EditConflict(Struct, frozen=True):
    base: int  # the revision that the draft started from
    theirs: list[Change]
    clashes: set[str]  # keys of the top-level questions in which both changed one thing. The draft's change stands
    left_out: list[tuple[str, str]]  # questions and answers that have no place in their version of the form


def merge(base: Revision, mine: Answers, newest: Revision) -> tuple[Answers, EditConflict]:
    """Applies the changes in `mine`, a tidied draft, to the revision that somebody else saved."""
    moved = {key for key in base.answers | mine if _shape(base.form, key) != _shape(newest.form, key)}
    left_out = [
        (question_at(base.form, key).text, packed(Sent().answer(question_at(base.form, key), value)))
        for key, value in changed(base.form, base.answers, mine).items()
        if key in moved
    ]
    was, own = ({key: value for key, value in each.items() if key not in moved} for each in (base.answers, mine))
    merger = _Merger()
    merged = merger.level(newest.form, was, own, newest.answers)
    return merged, EditConflict(base.number, changes(base, newest), merger.clashes, left_out)


def _shape(level: Form | Question, key: str) -> object:
    """Gives a value that is equal for questions whose answers have the same shape, to compare versions of a form."""
    question = question_at(level, key)
    inner = {each.key: _shape(question, each.key) for each in question.questions}
    return question.type, bool(question.options), {column.key: column.input for column in question.columns}, inner


class _Merger:
    def __init__(self) -> None:
        self.clashes: set[str] = set()

    def level(self, level: Form | Question, base: Answers, mine: Answers, theirs: Answers, top: str = "") -> Answers:
        merged = (
            (key, self._answer(question_at(level, key), base.get(key), mine.get(key), theirs.get(key), top or key))
            for key in theirs | mine
        )
        return {key: value for key, value in merged if value}

    def _answer(self, question: Question, base: Any, mine: Any, theirs: Any, top: str) -> Any:
        if is_same(question, base, theirs) or is_same(question, mine, theirs):
            return mine
        if is_same(question, base, mine):
            return theirs
        if question.type == "REPEAT" and _are_paired(base or [], mine or [], theirs or []):
            return self._entries(question, base or [], mine or [], theirs or [], top)
        if question.type == "FILE_UPLOAD":
            kept = {file.get("id", file["name"]) for file in mine or () if not isinstance(file, Upload)}
            gone = {file.get("id", file["name"]) for file in base or ()} - kept
            new = [file for file in mine or () if isinstance(file, Upload)]
            return [file for file in theirs or () if file.get("id", file["name"]) not in gone] + new
        if has_rows(question) and question.total is None:  # a total ties its boxes together
            return self._parts(base, mine, theirs, top, 2 if question.type == "MATRIX" else 1)
        self.clashes.add(top)
        return mine

    def _entries(
        self, repeat: Question, base: list[Answers], mine: list[Entry], theirs: list[Answers], top: str
    ) -> list[Answers]:
        both = zip(base, mine, theirs, strict=False)
        merged = [Entry(own.id, self.level(repeat, was, own, other, top)) for was, own, other in both]
        return [*merged, *theirs[len(base) :], *mine[len(base) :]]

    def _parts(self, base: Any, mine: Any, theirs: Any, top: str, depth: int) -> Any:
        if base == mine:
            return theirs
        if theirs in (base, mine):
            return mine
        if not depth:
            self.clashes.add(top)
            return mine
        base, mine, theirs = base or {}, mine or {}, theirs or {}
        return {
            key: self._parts(base.get(key), mine.get(key), theirs.get(key), top, depth - 1) for key in theirs | mine
        }


def _are_paired(base: list[Answers], mine: list[Entry], theirs: list[Answers]) -> bool:
    """Whether each of the base's entries is still in its place on both sides."""
    if min(len(mine), len(theirs)) < len(base):
        return False
    stayed = (own.id == str(index + 1) for index, own in enumerate(mine[: len(base)]))
    moved = (other != was and other in base for was, other in zip(base, theirs, strict=False))
    return all(stayed) and not any(moved)
