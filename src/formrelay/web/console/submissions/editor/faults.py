"""Shows each error in a draft at the control that it is about.

The checker stops at the first error, so the simple ones are all found again here and can be fixed together.
"""

from collections.abc import Iterator
from decimal import Decimal
from functools import reduce

from formrelay.forms.values import EXACT_SUMS, EXPECTED, as_decimal, fits
from formrelay.web.console.submissions.editor.controls import Control
from formrelay.web.console.submissions.editor.drafts import tidied


def each_control(control: Control, question_key: str = "") -> Iterator[tuple[str, Control]]:
    """Yields every control, with the key of the question that it belongs to."""
    question_key = control.question.key if control.question else question_key
    yield question_key, control
    for part in control.parts:
        yield from each_control(part, question_key)


def mark_faults(root: Control, stored: Control, refusal: str, *, completed: bool, was_completed: bool) -> list[Control]:
    """Marks the controls that hold errors.

    Values in `stored`, the layout of the edited revision, may stay unchanged.
    """
    untidy = {(key, control.value) for key, control in each_control(stored) if _invalid_values(control)}
    untotalled = [control.value for _, control in each_control(stored) if was_completed and _wrong_total(control)]
    controls = list(each_control(root))
    for key, control in controls:
        if control.box and _invalid_values(control):
            expected = EXPECTED[control.box.input]
            if (key, control.value) in untidy:
                control.hint = f"It was submitted like this, and may stay. A new value must be {expected}."
            elif refusal:
                control.fault = f"Write {expected}."
        elif refusal and completed and tidied(control.value) not in untotalled:
            control.fault = _wrong_total(control)
    named = [each for _, each in controls[1:] if refusal.startswith(tuple(each.place + mark for mark in ":.["))]
    if named and not (deepest := max(named, key=lambda each: len(each.place))).fault:
        words = refusal[len(deepest.place) :].partition(": ")[2]
        if not any(part.fault for part in deepest.parts):
            deepest.fault = "Keep just one." if words.endswith("but got a list.") else words[:1].upper() + words[1:]
    return [control for _, control in controls if control.fault]


def _invalid_values(control: Control) -> bool:
    return bool(control.box and control.value and not fits(control.value, control.box.input))


def _wrong_total(control: Control) -> str:
    total = control.question and control.question.total
    numbers = [as_decimal(text) for text in (tidied(control.value) or {}).values()] if total else []
    if not total or not numbers or None in numbers:
        return ""
    found = reduce(EXACT_SUMS.add, filter(None, numbers), Decimal(0))
    return "" if found == Decimal(total) else f"These add up to {found}, but must add up to {total}."
