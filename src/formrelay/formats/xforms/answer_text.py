"""Turns the one text that ODK and Kobo write for an answer into the answer that is stored."""

from collections import defaultdict
from typing import Any

from formrelay.forms.answers import in_form_order
from formrelay.forms.model import BOX_TYPES, PICK_MANY_TYPES, PICK_ONE_TYPES, Question


def takes_text(question: Question) -> bool:
    """Whether one text can answer a question. ODK and Kobo records cannot express a grid or a lookup."""
    if question.type in BOX_TYPES or question.type == "RATE_SCALE":
        return not question.options
    return question.type not in ("MATRIX", "LOOKUP", "MULTIPLE_LOOKUP", "REPEAT")


def read_answer(question: Question, text: str) -> Any:
    """A text as the answer to a box or a select."""
    if question.type in BOX_TYPES:
        return text
    keys, positions = chosen_keys(question, text), question.option_positions
    if question.type == "RANKING":
        return keys
    # A pick-one may have taken several choices in the version that the record was made on.
    several = question.type in PICK_ONE_TYPES and len(keys) > 1 and all(key in positions for key in keys)
    return in_form_order(keys, positions) if several or question.type in PICK_MANY_TYPES else text.strip()


def chosen_keys(question: Question, text: str) -> list[str]:
    """Split a select's text into keys. Spaces separate them, but a key from a choice file may hold spaces too."""
    positions, words = question.option_positions, text.split()
    if text.strip() in positions:
        return [text.strip()]
    spaced, lengths = _keys_with_spaces(question)
    if not spaced:
        return list(dict.fromkeys(words))
    # For each start, from the end: the fewest words that are left without an option, and the longest first key.
    best = [(0, 0, "")] * (len(words) + 1)
    for start, word in reversed(list(enumerate(words))):
        splits = [(best[start + 1][0] + (word not in positions), -1, word)]
        for length in lengths.get(word, ()):
            if start + length <= len(words) and (key := spaced.get(tuple(words[start : start + length]))):
                splits.append((best[start + length][0], -length, key))
        best[start] = min(splits)
    keys, start = [], 0
    while start < len(words):
        keys.append(best[start][2])
        start -= best[start][1]
    return list(dict.fromkeys(keys))


def _keys_with_spaces(question: Question) -> tuple[dict[tuple[str, ...], str], dict[str, set[int]]]:
    """Such keys by their words, and their numbers of words by their first word."""
    cache = vars(question)
    if __name__ not in cache:
        spaced = {words: key for key in question.option_positions if len(words := tuple(key.split())) > 1}
        lengths = defaultdict(set)
        for words in spaced:
            lengths[words[0]].add(len(words))
        cache[__name__] = spaced, lengths
    return cache[__name__]  # type: ignore[no-any-return]
