"""The form and the answers that both contenders load: 30 answers, and 3 entries of a repeat with 3 answers each."""

from itertools import cycle
from typing import Any

_OPTIONS = [{"key": key} for key in ("poor", "fair", "good", "excellent")]
_KINDS: tuple[tuple[dict[str, Any], Any], ...] = (
    ({"type": "SINGLE_LINE"}, "North gate, second floor"),
    ({"type": "PICK_ONE", "options": _OPTIONS}, "good"),
    ({"type": "SINGLE_LINE", "input": "number"}, 21.5),
    ({"type": "MULTI_LINE"}, "The door closes, but its lock sticks in wet weather."),
    ({"type": "CHECKBOX", "options": _OPTIONS}, ["fair", "good"]),
    ({"type": "SINGLE_LINE", "input": "date"}, "2026-03-02"),
)
ENTRIES = 3


def _level(prefix: str, count: int) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    kinds = {f"{prefix}{number}": kind for number, kind in zip(range(count), cycle(_KINDS))}
    questions = [{"key": key, "text": f"Question {key}", **question} for key, (question, _) in kinds.items()]
    return questions, {key: answer for key, (_, answer) in kinds.items()}


(_QUESTIONS, _ANSWERS), (_MEMBER_QUESTIONS, _MEMBER) = _level("q", 30), _level("m", 3)
FORM = {
    "key": "households",
    "name": "Households",
    "questions": [*_QUESTIONS, {"key": "members", "type": "REPEAT", "text": "Members", "questions": _MEMBER_QUESTIONS}],
}
LISTS = [key for key, answer in _ANSWERS.items() if isinstance(answer, list)]


def answers() -> dict[str, Any]:
    return _ANSWERS | {"members": [dict(_MEMBER) for _ in range(ENTRIES)]}
