"""Counts the parts of a form in formrelay's own JSON before it is read, which takes many times the memory."""

import codecs

import msgspec
from msgspec import Raw, Struct

from formrelay.base.limits import Limits


class _Option(Struct, gc=False):
    pass


class _Column(Struct, gc=False):
    options: tuple[_Option, ...] | None = None


class _Question(Struct, gc=False):
    key: Raw  # other tools' questions have none
    options: tuple[_Option, ...] | None = None
    columns: tuple[_Column, ...] | None = None
    questions: "tuple[_Question, ...] | None" = None


class _Form(Struct):
    questions: tuple[_Question, ...]


def check_part_counts(data: bytes, limits: Limits) -> None:
    """Whatever else is wrong with the file, or is another tool's, is left for its reader to tell."""
    try:
        questions = list(msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=_Form).questions)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return
    options = 0
    for question in questions:
        questions += question.questions or ()
        options += len(question.options or ()) + sum(1 + len(column.options or ()) for column in question.columns or ())
    limits.check("questions", len(questions), "The number of questions")
    limits.check("options", options, "The number of options")
