"""Finds the errors in a draft, and shows each at the control that it is about.

The checker stops at the first error, so the simple ones are all found here and can be fixed together. A person is also
held to what a phone would demand, which the checker asks of no program.
"""

import mimetypes
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import reduce
from io import BytesIO

from formrelay.formats.xforms.demands import Demand, Demands
from formrelay.forms.uploads import Upload
from formrelay.forms.values import EXACT_SUMS, EXPECTED, as_decimal, fits
from formrelay.web.console.submissions.editor.controls import Control
from formrelay.web.console.submissions.editor.drafts import tidied

_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]+")
_PHOTO_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF")
_HEIF = re.compile(
    rb"....ftyp(hei|hev|mif|msf|avi)", re.DOTALL
)  # the photos of newer phones, which Pillow may not know
_MEDIA_NAMES = {"image": "a photo", "audio": "a sound recording", "video": "a video"}


def each_control(control: Control, question_key: str = "") -> Iterator[tuple[str, Control]]:
    """Yields every control, with the key of the question that it belongs to."""
    question_key = control.question.key if control.question else question_key
    yield question_key, control
    for part in control.parts:
        yield from each_control(part, question_key)


def mark_values(root: Control, stored: Control, demands: Demands, *, saving: bool) -> None:
    """Marks the values that do not fit. Those in `stored`, the layout of the edited revision, may stay unchanged."""
    untidy = {(key, control.value) for key, control in each_control(stored) if _expected(control, demands)}
    for key, control in each_control(root):
        if expected := _expected(control, demands):
            if (key, control.value) in untidy:
                control.hint = f"It was submitted like this, and may stay. A new value must be {expected}."
            elif saving:
                control.fault = f"Write {expected}."
        elif control.kind == "files" and (medium := _demand(control, demands).medium):
            chosen = (each for each in control.value or () if isinstance(each, Upload))
            if wrong := [each.name for each in chosen if not _is_medium(each, medium)]:
                control.fault = f"Choose {_MEDIA_NAMES[medium]}. This is not one: {', '.join(wrong)}"


def mark_unfinished(root: Control, completed: Control | None, demands: Demands) -> None:
    """Marks what a complete submission may not have, unless `completed`, a revision that was complete, had it too."""
    before = list(each_control(completed)) if completed else []
    untotalled = [control.value for _, control in before if _wrong_total(control)]
    blank = {control.name for _, control in before if _lacks_answer(control, demands)}
    for _, control in each_control(root):
        if _lacks_answer(control, demands) and control.name not in blank:
            control.may_stay_blank = True
            if not control.stays_blank:
                control.fault = "This is required. Answer it, or confirm that it stays blank."
        elif not control.fault and tidied(control.value) not in untotalled:
            control.fault = _wrong_total(control)


def mark_refusal(controls: Sequence[Control], refusal: str) -> None:
    """Marks the control whose place the checker's message begins with."""
    named = [each for each in controls if refusal.startswith(tuple(each.place + mark for mark in ":.["))]
    if named and not (deepest := max(named, key=lambda each: len(each.place))).fault:
        words = refusal[len(deepest.place) :].partition(": ")[2]
        if not any(part.fault for part in deepest.parts):
            deepest.fault = "Keep just one." if words.endswith("but got a list.") else words[:1].upper() + words[1:]


def _demand(control: Control, demands: Demands) -> Demand:
    return demands.get(control.question.key, Demand()) if control.question else Demand()


def _lacks_answer(control: Control, demands: Demands) -> bool:
    return control.kind != "repeat" and _demand(control, demands).required and not tidied(control.value)


def _expected(control: Control, demands: Demands) -> str:
    """What a box should hold, if it holds something else."""
    if not control.box or not control.value:
        return ""
    text, demand = control.value.strip(), _demand(control, demands)
    if demand.whole and not _WHOLE_NUMBER.fullmatch(text):
        return "a whole number, like 21"
    if not fits(text, control.box.input):
        return EXPECTED[control.box.input]
    if control.box.input == "geo":
        points = [point.replace(",", " ").split() for point in text.split(";") if point.strip()]
        if demand.one_point and (len(points) > 1 or len(points[0]) > 4):
            return "one place, like -1.26 36.79"
        if any(abs(float(point[0])) > 90 or abs(float(point[1])) > 180 for point in points):
            return "a latitude from -90 to 90, then a longitude from -180 to 180"
    return ""


def _is_medium(file: Upload, medium: str) -> bool:
    if medium != "image":
        kinds = {(each or "").partition("/")[0] for each in (file.type, mimetypes.guess_type(file.name)[0])}
        return bool(kinds & {medium, "video"})  # sound comes in the containers of video too, such as WebM and 3GP
    from PIL import Image  # which the server does not otherwise need to hold

    content = file.read()
    try:
        Image.open(BytesIO(content), formats=_PHOTO_FORMATS).close()
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return bool(_HEIF.match(content))
    return True


def _wrong_total(control: Control) -> str:
    total = control.question and control.question.total
    numbers = [as_decimal(text) for text in (tidied(control.value) or {}).values()] if total else []
    if not total or not numbers or None in numbers:
        return ""
    found = reduce(EXACT_SUMS.add, filter(None, numbers), Decimal(0))
    return "" if found == Decimal(total) else f"These add up to {found}, but must add up to {total}."
