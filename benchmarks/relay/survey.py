"""The form and the submissions of the load. Each submission carries a serial number, by which it is recognised."""

import json
from itertools import cycle
from typing import Any

SERIAL_MARK = b"serial-"
SERIAL_DIGITS = 9

_OPTIONS = [{"key": key, "text": key.capitalize()} for key in ("poor", "fair", "good", "excellent")]
_KINDS: tuple[tuple[dict[str, Any], Any], ...] = (
    ({"type": "SINGLE_LINE"}, "North gate, second floor"),
    ({"type": "PICK_ONE", "options": _OPTIONS}, "good"),
    ({"type": "SINGLE_LINE", "input": "number"}, 21.5),
    ({"type": "MULTI_LINE"}, "The door closes, but its lock sticks in wet weather."),
    ({"type": "CHECKBOX", "options": _OPTIONS}, ["fair", "good"]),
)


def form(key: str, answers: int) -> dict[str, Any]:
    questions = [
        {"key": f"q{number}", "text": f"What did you find at point {number}?", **question}
        for number, (question, _) in zip(range(answers), cycle(_KINDS))
    ]
    return {"key": key, "name": "Inspection", "questions": questions}


def around_serial(answers: int) -> tuple[bytes, bytes]:
    """A submission's JSON before and after the digits of its serial number, which is its first answer."""
    given = {f"q{number}": answer for number, (_, answer) in zip(range(answers), cycle(_KINDS))}
    before, mark, after = json.dumps({"answers": given | {"q0": SERIAL_MARK.decode()}}).encode().partition(SERIAL_MARK)
    return before + mark, after
