"""Hypothesis strategies for forms of every question type, and for answers to them in the stored shape."""

from itertools import count
from typing import get_args

from hypothesis import strategies as st

from formrelay.forms.answers import Revision
from formrelay.forms.model import PICK_MANY_TYPES, PICK_ONE_TYPES, BoxInput, CellInput, QuestionType
from tests.support.example import make_form

AWKWARD = ["<b>&amp;</b>", "]]>", "a\r\nb\r", " x\t", "a\x00\x0b", "\uffff", '"\\', "مخزن", "🔒", "0", "null", "{x}"]
texts = st.one_of(st.sampled_from(AWKWARD), st.text(min_size=1, max_size=8).filter(str.strip))

_KEYS = ["a", "b", "3", "Q1", "two words", "é.ü", "<&>"]
_UNDECLARED = "undeclared"
_WEIGHTS = [None, None, "0", "1.50", "-2.25", "99999999999.99999"]
_VALUES = {
    "text": texts,
    "number": st.sampled_from(["0", "1.50", "1e3", "007", "-4", "+5", " 6 ", ".5"]),
    "date": st.dates().map(str),
    "time": st.times().map(str),
    "datetime": st.datetimes().map(lambda moment: moment.isoformat()),
    "geo": st.just("-1.26 36.79"),
}


def _one(draw, values):
    return draw(st.sampled_from(values))


def _some(draw, values, least=0):
    """Up to three of them, in their order."""
    chosen = draw(st.sets(st.sampled_from(range(len(values))), min_size=least, max_size=3))
    return [values[index] for index in sorted(chosen)]


def _parts(draw, least=1, **more):
    return [
        {"key": key, "text": draw(texts), "weight": _one(draw, _WEIGHTS)}
        | {name: _one(draw, values) for name, values in more.items()}
        for key in _some(draw, _KEYS, least)
    ]


def _question(draw, numbers, depth):
    kind = _one(draw, [each for each in get_args(QuestionType) if each != "REPEAT" or depth < 2])
    question = {"key": f"{_one(draw, _KEYS)}_{next(numbers)}", "type": kind, "text": draw(texts)}
    if kind in PICK_ONE_TYPES | PICK_MANY_TYPES:
        return question | {"options": _parts(draw, other=[False, True])}
    match kind:
        case "RANKING" | "NUMERIC_ALLOCATION":
            question["options"] = _parts(draw)
        case "RATE_SCALE":
            question |= {"options": _parts(draw, 0), "columns": _parts(draw)}
        case "SINGLE_LINE" | "MULTI_LINE":
            question |= {"options": _parts(draw, 0, input=get_args(BoxInput)), "input": _one(draw, get_args(BoxInput))}
        case "MATRIX":
            question |= {"options": _parts(draw), "columns": _parts(draw, input=get_args(CellInput)[::-1])}
            for column in question["columns"]:
                if column["input"] in ("dropdown", "listbox"):
                    column["options"] = _parts(draw, other=[False, True])
        case "LOOKUP":
            question |= {"model": "sites", "options": _parts(draw, 0)}
        case "MULTIPLE_LOOKUP":
            question["model"] = "equipment"
        case "REPEAT":
            question["questions"] = [_question(draw, numbers, depth + 1) for _ in range(draw(st.integers(1, 3)))]
    return question


@st.composite
def forms(draw):
    """A checked and numbered form."""
    numbers = count(1)
    questions = [_question(draw, numbers, 0) for _ in range(draw(st.integers(1, 5)))]
    return make_form({"key": "generated", "name": draw(texts), "questions": questions})


class _Respondent:
    def __init__(self, draw, untidy):
        self.draw = draw
        self.untidy = untidy
        self.file_numbers = count(1)

    def slips(self):
        return self.untidy and self.draw(st.integers(0, 3)) == 3

    def keys(self, parts):
        return _some(self.draw, [part.key for part in parts], 1) + ([_UNDECLARED] if self.slips() else [])

    def level(self, level):
        answers = {each.key: self.answer(each) for each in level.questions if self.draw(st.integers(0, 3)) < 3}
        return answers | ({_UNDECLARED: self.draw(texts)} if self.slips() else {})

    def choices(self, holder):
        typed = {option.key for option in holder.options if option.other}
        return [
            {key: self.draw(texts)} if (key in typed and self.draw(st.booleans())) or self.slips() else key
            for key in self.keys(holder.options)
        ]

    def choice(self, holder):
        return self.choices(holder) if self.slips() else self.choices(holder)[-1]

    def box(self, part):
        return self.draw(texts if part is None or self.slips() else _VALUES[part.input])

    def cell(self, column):
        if column is None:
            return _one(self.draw, ["text", True, ["a", "b"], {"a": "typed"}])
        match column.input:
            case "checkbox":
                return self.draw(texts) if self.slips() else True
            case "dropdown":
                return self.choice(column)
            case "listbox":
                return self.choices(column)
        return self.box(column)

    def each(self, parts, answer):
        by_key = {part.key: part for part in parts}
        return {key: answer(by_key.get(key)) for key in self.keys(parts)}

    def file(self):
        number = next(self.file_numbers)
        file = {"name": _one(self.draw, ["a.jpg", "<é>.txt"]), "type": "image/jpeg", "size": number % 2}
        if self.slips():
            return file | {"type": None, "size": None} | _one(self.draw, [{}, {"url": f"https://example.org/{number}"}])
        return file | {"id": f"{number:032x}", "digest": f"{number:064x}"}

    def looked_up(self, question, object_id):
        values = {option.key: self.draw(texts) for option in question.options if self.draw(st.booleans())}
        return {"id": object_id, "name": self.draw(texts), "values": values}

    def answer(self, question):
        if question.type in PICK_ONE_TYPES:
            return self.choice(question)
        if question.type in PICK_MANY_TYPES:
            return self.choices(question)
        match question.type:
            case "RANKING":
                return self.draw(st.permutations(self.keys(question.options)))
            case "RATE_SCALE" if question.options:
                return self.each(question.options, lambda row: self.keys(question.columns)[-1])
            case "RATE_SCALE":
                return self.keys(question.columns)[-1]
            case "MATRIX":
                return self.each(question.options, lambda row: self.each(question.columns, self.cell))
            case "FILE_UPLOAD":
                return [self.file() for _ in range(self.draw(st.integers(1, 3)))]
            case "LOOKUP":
                return self.looked_up(question, _one(self.draw, _KEYS[:2]))
            case "MULTIPLE_LOOKUP":
                return [self.looked_up(question, key) for key in _some(self.draw, _KEYS, 1)]
            case "REPEAT":
                return [self.level(question) for _ in range(self.draw(st.integers(1, 3)))]
        return self.each(question.options, self.box) if question.options else self.box(question)


@st.composite
def answers(draw, form, untidy=False):
    """Stored answers to `form`. Untidy ones hold what field tools send: undeclared keys, and values that do not fit."""
    return _Respondent(draw, untidy).level(form)


@st.composite
def revisions(draw, untidy=False):
    form = draw(forms())
    edited = draw(st.booleans())
    return Revision(
        form=form,
        form_id=1,
        respondent_id=draw(st.integers(1, 2**32 - 1)),
        submission_id="6f1c2b9e-0a4d-4c7e-9b53-2d8e7f10a6c4",
        key=draw(st.none() | texts),
        submitted_at=1_772_439_300_250,
        by=draw(st.none() | texts),
        number=2 if edited else 1,
        completed=draw(st.booleans()),
        answers=draw(answers(form, untidy)),
        modified_at=1_772_525_700_000 if edited else None,
        modified_by=draw(st.none() | texts) if edited else None,
    )
