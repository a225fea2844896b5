"""Finds the same entries of a repeat in two states of a record. Entries have no ids, so their answers must tell."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from formrelay.forms.answers import Answers, in_form_order
from formrelay.forms.model import Question, question_at

_MOST_COMPARED = 40_000  # pairs of changed entries. More are paired by their order alone


def pair_entries(repeat: Question, before: Sequence[Answers], after: Sequence[Answers]) -> dict[int, int]:
    """For each entry of `after` that `before` has too, its index there."""
    old, new = ([frozenset(_values(entry)) for entry in entries] for entries in (before, after))
    pairs = {index: index for index in range(len(new)) if len(old) == len(new) and old[index] == new[index]}
    unchanged: dict[frozenset[tuple[str, str]], deque[int]] = defaultdict(deque)
    for was in _without(len(old), set(pairs.values())):
        unchanged[old[was]].append(was)
    for now in _without(len(new), set(pairs)):
        if new[now] and unchanged.get(new[now]):
            pairs[now] = unchanged[new[now]].popleft()

    paired = set(pairs.values())
    left, added = _without(len(old), paired), _without(len(new), set(pairs))
    if len(left) * len(added) <= _MOST_COMPARED:
        first = _naming_keys(repeat, before)[:1]
        alike = sorted(
            (not any(key in first for key, _ in shared), -len(shared), abs(was - now), was, now)
            for was in left
            for now in added
            if (shared := old[was] & new[now])
        )
        for *_, was, now in alike:
            if was not in paired and now not in pairs:
                pairs[now] = was
                paired.add(was)

    # An entry with no answer in common with any other is the one that stood in its place.
    for now in _without(len(new), set(pairs)):
        was = pairs.get(now - 1, len(old)) + 1 if now else 0
        if was < len(old) and was not in paired:
            pairs[now] = was
            paired.add(was)
    return pairs


def sure_pairs(
    repeat: Question, before: Sequence[Answers], after: Sequence[Answers], pairs: dict[int, int]
) -> dict[int, int]:
    """Those of `pair_entries` that are more than a guess: the entry is unchanged, or has kept its name.

    Its name is the fewest first answers that no other entry has, beginning with short texts and lookups. An entry that
    was renamed cannot be told from a new one in the place of a removed one.
    """
    sure = {now: was for now, was in pairs.items() if before[was] == after[now]}
    doubtful = {now: was for now, was in pairs.items() if now not in sure}
    old, new = [0] * len(before), [0] * len(after)  # a number for each name so far; 0 while it is blank
    for key in dict.fromkeys([*_naming_keys(repeat, before), *_keys(repeat, before)]):
        if not doubtful:
            break
        numbers = {(0, ""): 0}
        old, new = (
            [
                numbers.setdefault((name, as_text(entry.get(key, ""))), len(numbers))
                for name, entry in zip(*side, strict=True)
            ]
            for side in ((old, before), (new, after))
        )
        olds, news = Counter(old), Counter(new)
        doubtful = {now: was for now, was in doubtful.items() if old[was] == new[now]}
        sure |= {now: was for now, was in doubtful.items() if old[was] and olds[old[was]] == news[new[now]] == 1}
        doubtful = {now: was for now, was in doubtful.items() if now not in sure}
    return sure


def doubtful_pairs(
    repeat: Question, before: Sequence[Answers], after: Sequence[Answers], pairs: dict[int, int]
) -> dict[int, int]:
    """Those of `pair_entries` that may be a new entry in the place of a removed one: unsure, and an answer differs."""
    sure = sure_pairs(repeat, before, after, pairs)
    return {
        now: was
        for now, was in pairs.items()
        if now not in sure
        and any(as_text(before[was][key]) != as_text(after[now][key]) for key in before[was].keys() & after[now].keys())
    }


def _keys(repeat: Question, entries: Sequence[Answers]) -> list[str]:
    return in_form_order(dict.fromkeys(key for entry in entries for key in entry), repeat.question_positions)


def _naming_keys(repeat: Question, entries: Sequence[Answers]) -> list[str]:
    """The lookups and short texts. One that holds only digits may be the entry's position, as a phone calculates it."""

    def is_naming(question: Question) -> bool:
        is_text = (question.type, question.input, question.options) == ("SINGLE_LINE", "text", ())
        return question.type == "LOOKUP" or (
            is_text and not all(as_text(each.get(question.key, 0)).isdigit() for each in entries)
        )

    return [key for key in _keys(repeat, entries) if is_naming(question_at(repeat, key))]


def as_text(value: Any) -> str:
    """Any stored answer as one text. A file is its name."""
    if isinstance(value, dict):
        return value["name"] if "size" in value and "type" in value and "name" in value else as_text([*value.values()])
    return " ".join(map(as_text, value)) if isinstance(value, list) else str(value)


def _without(count: int, taken: set[int]) -> list[int]:
    return [index for index in range(count) if index not in taken]


def _values(entry: Answers) -> Iterator[tuple[str, str]]:
    for key, value in entry.items():
        for item in value if isinstance(value, list) else [value]:
            yield key, as_text(item)
