"""Gives a form's parts the numbers that stay the same in every version: `QuestionID`, `AnswerID` and `ColumnID`."""

from msgspec import Struct, field
from msgspec.structs import replace

from formrelay.forms.model import Form, Question

_IMPLICIT = ""  # no option has a blank key


class IssuedNumbers(Struct):
    """Every number that a form has issued in any version, by the question's stable key and then by the part's key.

    Nothing leaves it, so a dropped part's number is never reused, and a key that comes back gets its own again.
    """

    questions: dict[str, int] = field(default_factory=dict)
    answers: dict[str, dict[str, int]] = field(default_factory=dict)
    columns: dict[str, dict[str, int]] = field(default_factory=dict)


class _Issuer:
    def __init__(self, issued: dict[str, dict[str, int]]) -> None:
        self._issued = issued
        self._last = sum(map(len, issued.values()))

    def number(self, question: Question, key: str) -> int:
        numbers = self._issued.setdefault(question.stable_key, {})
        if key not in numbers:
            self._last += 1
            numbers[key] = self._last
        return numbers[key]


def number_form(form: Form, issued_numbers: IssuedNumbers) -> Form:
    """Give each part its number. New numbers are written into `issued_numbers`."""
    answers, columns = _Issuer(issued_numbers.answers), _Issuer(issued_numbers.columns)

    def numbered(question: Question) -> Question:
        implicit = not question.options and question.type != "REPEAT"
        return replace(
            question,
            id=issued_numbers.questions.setdefault(question.stable_key, len(issued_numbers.questions) + 1),
            answer_id=answers.number(question, _IMPLICIT) if implicit else 0,
            options=tuple(replace(each, id=answers.number(question, each.key)) for each in question.options),
            columns=tuple(replace(each, id=columns.number(question, each.key)) for each in question.columns),
            questions=tuple(map(numbered, question.questions)),
        )

    return replace(form, questions=tuple(map(numbered, form.questions)))
