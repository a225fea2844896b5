"""Lists what differs between two revisions, question by question, in the same blocks as a report."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

import msgspec
from msgspec import Struct

from formrelay.forms.answers import Answers, Revision, in_form_order
from formrelay.forms.model import Form, Question, has_rows
from formrelay.reports.content import Block, answer_block
from formrelay.reports.wording import Wording

_MAX_ALIGNED = 500  # entries. Aligning them takes quadratic time


class Change(Struct, frozen=True):
    """One answer before and after an edit."""

    key: str | None  # of the top-level question; None for whether the submission is complete
    title: str
    before: Block
    after: Block


def changes(before: Revision, after: Revision) -> list[Change]:
    found = list(_compare(_Side.of(before), _Side.of(after), None, ""))
    if before.completed != after.completed:
        old, new = (Block("", "", "text", ["Complete" if each.completed else "Partial"]) for each in (before, after))
        found.append(Change(None, "Status", old, new))
    return found


def _question(level: Form | Question, key: str) -> Question | None:
    position = level.question_positions.get(key)
    return None if position is None else level.questions[position]


class _Side(Struct, frozen=True):
    """The top level or one entry, in one of the two revisions. They may be of different form versions."""

    revision: Revision
    level: Form | Question
    answers: Answers
    wording: Wording

    @classmethod
    def of(cls, revision: Revision) -> "_Side":
        return cls(revision, revision.form, revision.answers, Wording(revision.form, revision.answers))

    def entry(self, repeat: Question, index: int) -> "_Side":
        answers = self.answers[repeat.key][index]
        return _Side(self.revision, repeat, answers, self.wording.inside(repeat, answers, index + 1))

    def block(self, question: Question, value: Any) -> Block:
        return answer_block(self.revision, question, value, self.wording)


def _compare(old: _Side, new: _Side, top: str | None, above: str) -> Iterator[Change]:
    for key in in_form_order(old.answers | new.answers, new.level.question_positions):
        was, now = old.answers.get(key), new.answers.get(key)
        if was == now:
            continue
        undeclared = Question(key, "SINGLE_LINE", key)
        asked, asks = _question(old.level, key) or undeclared, _question(new.level, key) or undeclared
        title = above + (old.wording.title(asked) if asks is undeclared else new.wording.title(asks))
        if asked.type == asks.type == "REPEAT":
            yield from _entries(old, new, asked, asks, top or key, title)
            continue
        if has_rows(asks) and isinstance(was, dict) and isinstance(now, dict):
            was, now = _differing(was, now), _differing(now, was)
        yield Change(top or key, title, old.block(asked, was), new.block(asks, now))


def _entries(old: _Side, new: _Side, asked: Question, asks: Question, top: str, title: str) -> Iterator[Change]:
    before, after = old.answers.get(asked.key, []), new.answers.get(asks.key, [])
    for was, now in _aligned(before, after):
        if was is not None and now is not None:
            yield from _compare(old.entry(asked, was), new.entry(asks, now), top, f"{title} {now + 1} › ")
        elif now is not None:
            yield Change(top, f"{title} {now + 1} (added)", old.block(asked, None), new.block(asks, [after[now]]))
        elif was is not None:
            yield Change(top, f"{title} {was + 1} (removed)", old.block(asked, [before[was]]), new.block(asks, None))


def _differing(rows: dict[str, Any], others: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in rows.items() if others.get(key) != value}


def _aligned(before: list[Answers], after: list[Answers]) -> Iterator[tuple[int | None, int | None]]:
    """Indexes of entries that differ, paired so that removing the first does not look like changing them all."""
    if max(len(before), len(after)) > _MAX_ALIGNED:
        yield from zip_longest(range(len(before)), range(len(after)))
        return
    old, new = ([msgspec.json.encode(entry, order="sorted") for entry in entries] for entries in (before, after))
    for verdict, *bounds in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if verdict != "equal":
            yield from zip_longest(range(*bounds[:2]), range(*bounds[2:]))
