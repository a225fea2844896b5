"""Finds the same entries of a repeat in two states of a record. Entries have no ids, so their answers must tell."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from formrelay.forms.answers import Answers

_MOST_COMPARED = 40_000  # pairs of changed entries. More are paired by their order alone


def pair_entries(before: Sequence[Answers], after: Sequence[Answers]) -> dict[int, int]:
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
        alike = sorted((-len(old[was] & new[now]), abs(was - now), was, now) for was in left for now in added)
        for shared, _, was, now in alike:
            if shared and was not in paired and now not in pairs:
                pairs[now] = was
                paired.add(was)

    # An entry with no answer in common with any other is the one that stood in its place.
    for now in _without(len(new), set(pairs)):
        was = pairs.get(now - 1, len(old)) + 1 if now else 0
        if was < len(old) and was not in paired:
            pairs[now] = was
            paired.add(was)
    return pairs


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
