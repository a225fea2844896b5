"""Lists what differs between two revisions, question by question, in the same blocks as a report."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from formrelay.forms.answers import Answers, Revision, in_form_order
from formrelay.forms.model import Form, Question, has_rows
from formrelay.reports.content import Block, build_report

_MAX_ALIGNED = 500  # entries. Aligning them takes quadratic time


class Change(Struct, frozen=True):
    """One answer before and after an edit."""

    key: str | None  # of the top-level question; None for whether the submission is complete
    title: str
    before: Block
    after: Block


def changes(before: Revision, after: Revision) -> list[Change]:
    found = list(_Comparer(after).level(before.form, after.form, before.answers, after.answers, None, ""))
    if before.completed != after.completed:
        old, new = (Block("", "", "text", ["Complete" if each.completed else "Partial"]) for each in (before, after))
        found.append(Change(None, "Status", old, new))
    return found


def _question(level: Form | Question, key: str) -> Question | None:
    position = level.question_positions.get(key)
    return None if position is None else level.questions[position]


class _Comparer:
    def __init__(self, revision: Revision) -> None:
        self._revision = revision

    def level(
        self, old: Form | Question, new: Form | Question, before: Answers, after: Answers, top: str | None, above: str
    ) -> Iterator[Change]:
        """Compare a form or one entry. `old` and `new` differ if the edit was made on another form version."""
        for key in in_form_order(before | after, new.question_positions):
            was, now = before.get(key), after.get(key)
            if was == now:
                continue
            undeclared = Question(key, "SINGLE_LINE", key)
            asked, asks = _question(old, key) or undeclared, _question(new, key) or undeclared
            title = above + (asked if asks is undeclared else asks).text
            if asked.type == asks.type == "REPEAT":
                yield from self._entries(asked, asks, was or [], now or [], top or key, title)
                continue
            if has_rows(asks) and isinstance(was, dict) and isinstance(now, dict):
                was, now = _differing(was, now), _differing(now, was)
            yield Change(top or key, title, self._block(asked, was), self._block(asks, now))

    def _entries(
        self, old: Question, new: Question, before: list[Answers], after: list[Answers], top: str, title: str
    ) -> Iterator[Change]:
        for was, now in _aligned(before, after):
            if was is not None and now is not None:
                yield from self.level(old, new, before[was], after[now], top, f"{title} {now + 1} › ")
            elif now is not None:
                yield Change(top, f"{title} {now + 1} (added)", self._block(old, None), self._block(new, [after[now]]))
            elif was is not None:
                gone = self._block(old, [before[was]])
                yield Change(top, f"{title} {was + 1} (removed)", gone, self._block(new, None))

    def _block(self, question: Question, value: Any) -> Block:
        alone = replace(self._revision, form=Form("", "", (question,)), answers={question.key: value} if value else {})
        return build_report(alone).blocks[0]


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
