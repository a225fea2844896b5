"""A form's texts as the respondent saw them: without markup, and with the answers that they quote filled in."""

import re
from collections import defaultdict
from copy import copy
from typing import Any

from formrelay.forms.answers import Answers, choice_key
from formrelay.forms.groups import headings
from formrelay.forms.markup import without_markup
from formrelay.forms.model import BOX_TYPES, PICK_MANY_TYPES, PICK_ONE_TYPES, Form, Question

_ODK_REFERENCE = re.compile(r"\$\{([^${}]*)\}")
_SURVEYJS_REFERENCE = re.compile(r"\{([^\s{}][^{}]*)\}")
_UNKNOWN = "…"  # in place of an answer that was not given, or that the reader may not see
_LONGEST_QUOTE = 200
_MOST_NAMESAKES = 20


class Wording:
    """The texts in one place of a submission: its top level, or one entry of a repeat."""

    def __init__(self, form: Form, answers: Answers) -> None:
        self._form = form
        self._levels: list[tuple[Form | Question, Answers]] = [(form, answers)]
        self._number = 0
        self._named: defaultdict[str, list[Question]] = defaultdict(list)  # filled when a text first quotes an answer

    def inside(self, repeat: Question, entry: Answers, number: int) -> "Wording":
        inner = copy(self)
        inner._levels, inner._number = [(repeat, entry), *self._levels], number
        return inner

    def question(self, question: Question) -> str:
        return self.text(question.text, question) or question.key

    def heading(self, question: Question) -> str:
        """The groups around a question, as one line."""
        texts = (self.text(each, question) for each in headings(self._form, self._levels[0][0], question))
        return " › ".join(filter(None, texts))

    def title(self, question: Question) -> str:
        """A question's text where it stands alone, away from its heading."""
        return " › ".join(filter(None, (self.heading(question), self.question(question))))

    def text(self, text: str, question: Question) -> str:
        """A text of `question`, or of one of its parts."""
        if self._form.source == "json":
            return text
        if self._form.source == "surveyjs":
            return _SURVEYJS_REFERENCE.sub(lambda found: self._quote(found[1], question), text)
        return _ODK_REFERENCE.sub(lambda found: self._quote(found[1], question), without_markup(self._form, text))

    def _quote(self, name: str, asking: Question) -> str:
        if name in ("panelIndex", "visiblePanelIndex", "rowIndex") and self._number:
            return str(self._number)
        if not self._named:
            for each in self._form.reading_order:
                self._named[_steps(each)[-1]].append(each)
        name = re.sub(r"^(panel|parentPanel|row)\.", "", name)
        namesakes = self._named.get(name, [])[:_MOST_NAMESAKES]
        namesakes.sort(key=lambda each: -len(set(_steps(each)) & set(_steps(asking))))
        for level, answers in self._levels:
            for question in namesakes:
                if question.key in level.question_positions:
                    return self._answer(question, answers.get(question.key))[:_LONGEST_QUOTE] or _UNKNOWN
        return _UNKNOWN

    def _answer(self, question: Question, value: Any) -> str:
        if question.type in BOX_TYPES or question.type == "RATE_SCALE":
            return value if isinstance(value, str) else ""
        if not value or question.type not in PICK_ONE_TYPES | PICK_MANY_TYPES:
            return ""
        keys = [choice_key(each) for each in (value if isinstance(value, list) else [value])]
        if self._form.source != "surveyjs":  # a phone shows a choice's name, and a browser its text
            return " ".join(keys)
        positions = question.option_positions
        return ", ".join(question.options[positions[key]].text if key in positions else key for key in keys)


def _steps(question: Question) -> list[str]:
    return (question.path or question.key).partition("#")[0].split("/")
