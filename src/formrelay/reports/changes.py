"""Lists what differs between two revisions, question by question, in the same blocks as a report."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from formrelay.formats.entries import pair_entries, sure_pairs
from formrelay.forms.answers import Answers, Revision, in_form_order
from formrelay.forms.model import Form, Question, has_rows
from formrelay.reports.content import Block, Pair, answer_block, answer_parts
from formrelay.reports.wording import Wording

Place = tuple[str | int, ...]
"""Keys of questions, each repeat's followed by its entry's index. That of a removed entry is `~` its former index."""


class Change(Struct, frozen=True):
    """One answer before and after an edit."""

    place: Place  # empty for whether the submission is complete
    title: str
    before: Block
    after: Block


def changes(before: Revision, after: Revision) -> list[Change]:
    found = list(_compare(_Side.of(before), _Side.of(after), (), ""))
    if before.completed != after.completed:
        old, new = (Block("", "", "text", ["Complete" if each.completed else "Partial"]) for each in (before, after))
        found.append(Change((), "Status", old, new))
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

    def parts(self, question: Question, value: Any) -> dict[tuple[str, str], Pair]:
        return answer_parts(question, value, self.wording)


def _compare(old: _Side, new: _Side, place: Place, above: str) -> Iterator[Change]:
    for key in in_form_order(old.answers | new.answers, new.level.question_positions):
        was, now = old.answers.get(key), new.answers.get(key)
        if was == now:
            continue
        undeclared = Question(key, "SINGLE_LINE", key)
        asked, asks = _question(old.level, key) or undeclared, _question(new.level, key) or undeclared
        title = above + (old.wording.title(asked) if asks is undeclared else new.wording.title(asks))
        if asked.type == asks.type == "REPEAT":
            yield from _entries(old, new, asked, asks, (*place, key), title)
        elif asked.type == asks.type and has_rows(asked) and has_rows(asks) and was and now:
            yield Change((*place, key), title, *_differing_parts(old.parts(asked, was), new.parts(asks, now)))
        else:
            yield Change((*place, key), title, old.block(asked, was), new.block(asks, now))


def _differing_parts(old: dict[tuple[str, str], Pair], new: dict[tuple[str, str], Pair]) -> Iterator[Block]:
    """Before and after, with only the boxes, rows or cells that changed."""
    both = {place: pair for place, pair in (old | new).items() if _text(old, place) != _text(new, place)}
    for side in old, new:
        yield Block("", "", "pairs", pairs=[Pair(pair.name, _text(side, place)) for place, pair in both.items()])


def _text(parts: dict[tuple[str, str], Pair], place: tuple[str, str]) -> str:
    return parts[place].value if place in parts else "No answer"


def _entries(old: _Side, new: _Side, asked: Question, asks: Question, place: Place, title: str) -> Iterator[Change]:
    before, after = old.answers.get(asked.key, []), new.answers.get(asks.key, [])
    guessed = pair_entries(asked, before, after)
    pairs = {now: was for now, was in guessed.items() if now == was and _are_alike(before[was], after[now])}
    pairs |= sure_pairs(asked, before, after, guessed)
    for was in sorted(set(range(len(before))) - set(pairs.values())):
        removed = old.block(asked, [before[was]])
        yield Change((*place, ~was), f"{title} {was + 1} (removed)", removed, new.block(asks, None))
    for now, entry in enumerate(after):
        if now not in pairs:
            yield Change((*place, now), f"{title} {now + 1} (added)", old.block(asked, None), new.block(asks, [entry]))
        elif entry != before[pairs[now]]:
            yield from _compare(
                old.entry(asked, pairs[now]), new.entry(asks, now), (*place, now), f"{title} {now + 1} › "
            )
    order = [pairs[now] + 1 for now in sorted(pairs)]
    if order != sorted(order):
        numbers = (Block("", "", "text", [", ".join(map(str, each))]) for each in (sorted(order), order))
        yield Change(place, f"{title} (order of entries)", *numbers)


def _are_alike(one: Answers, other: Answers) -> bool:
    return 2 * sum(other.get(key) == value for key, value in one.items()) >= len(one)
