"""The content of the report on one revision. The HTML page, the PDF and the console each give it a layout.

Every string in it is plain text, and much of it was typed by strangers: whoever shows it must escape it.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from formrelay.base.clock import as_datetime
from formrelay.forms.answers import Answers, File, Revision, in_form_order
from formrelay.forms.fields import Field, flatten
from formrelay.forms.label import render_label
from formrelay.forms.model import BOX_TYPES, Column, Form, Option, Question, question_at
from formrelay.reports.wording import Wording

_PHOTO_TYPES = frozenset({"image/jpeg", "image/png", "image/gif", "image/webp"})
_PHOTO_ENDINGS = (".jpg", ".jpeg", ".png", ".gif", ".webp")

# What nobody answered is shown only so far, so that a report grows with the answers and not with the form.
_MAX_UNANSWERED = 2000
_MAX_EMPTY_PARTS = 12
_MAX_CELLS_PER_ANSWER = 200

_Part = TypeVar("_Part", Option, Column)
_Place = tuple[tuple[str, int | None], ...]
_Say = Callable[[str], str]  # gives a text of the form as the respondent saw it


class Pair(Struct, frozen=True):
    name: str
    value: str


class Table(Struct, frozen=True):
    columns: list[str]
    rows: list[list[str]]  # each is the row's own text, then one cell per column; an unanswered cell is empty


class Attachment(Struct, frozen=True):
    name: str
    note: str  # its size, or why it is not here
    file_id: str | None = None  # if formrelay holds it
    url: str | None = None  # if another service does. Only http or https, so it is safe as a link
    photo: bool = False  # it is held here, and claims to be a picture that browsers show


class Block(Struct, frozen=True):
    """A question with its answer, or a group of them. `kind` says which of the members below it holds the answer."""

    key: str
    question: str
    kind: Literal["unanswered", "text", "list", "ranking", "pairs", "table", "files", "repeat", "group"]
    texts: Sequence[str] = ()  # text (one), list, ranking (best first); above the pairs, a looked-up object's name
    pairs: Sequence[Pair] = ()
    table: Table | None = None
    files: Sequence[Attachment] = ()
    entries: Sequence[Sequence["Block"]] = ()  # repeat; a group has one, and its heading as `question`


class Report(Struct, frozen=True):
    title: str  # the form's name
    label: str
    facts: list[Pair]  # who, when and which revision
    blocks: list[Block]


def build_report(revision: Revision) -> Report:
    blocks = _BlockBuilder(revision).blocks(
        revision.form, revision.answers, (), Wording(revision.form, revision.answers)
    )
    return Report(revision.form.name, render_label(revision), _facts(revision), blocks)


def answer_block(revision: Revision, question: Question, value: Any, wording: Wording) -> Block:
    """One answer alone, as a report would show it."""
    answers = {question.key: value} if value else {}
    alone = replace(revision, form=Form("", "", (question,)), answers=answers)
    block = _BlockBuilder(alone).block(question, answers, (), wording)
    assert block
    return block


def answer_parts(question: Question, value: Any, wording: Wording) -> dict[tuple[str, str], Pair]:
    """Each answered box, row or cell of a question with rows, by the keys of its row and, in a matrix, its column."""

    def say(words: str) -> str:
        return wording.text(words, question)

    parts: dict[tuple[str, str], Pair] = {}
    for item in flatten(Form("", "", (question,)), {question.key: value}):
        for field in item.fields:
            if row := field.option:
                column = field.column if question.type == "MATRIX" else None
                place, text = (row.key, column.key if column else ""), _answer_text(field, say)
                name = f"{say(row.text)}, {say(column.text)}" if column else say(row.text)
                parts[place] = Pair(name, f"{parts[place].value}, {text}" if place in parts else text)
    return parts


def _facts(revision: Revision) -> list[Pair]:
    facts = {
        "Respondent": str(revision.respondent_id),
        "Submitted": _moment(revision.submitted_at),
        "Submitted by": revision.by,
        "Status": "Complete" if revision.completed else "Partial",
        "Key": revision.key,
        "Revision": str(revision.number),
        "Edited": None if revision.modified_at is None else _moment(revision.modified_at),
        "Edited by": revision.modified_by,
    }
    return [Pair(name, value) for name, value in facts.items() if value]


def _moment(moment: int) -> str:
    when = as_datetime(moment)
    return f"{when.day} {when:%b %Y, %H:%M} UTC"


class _BlockBuilder:
    def __init__(self, revision: Revision) -> None:
        self._unanswered_left = _MAX_UNANSWERED
        self._fields = {
            (tuple((repeat.key, entry) for repeat, entry in item.entries), item.question.key): list(item.fields)
            for item in flatten(revision.form, revision.answers)
        }

    def blocks(self, level: Form | Question, answers: Answers, place: _Place, wording: Wording) -> list[Block]:
        positions = level.question_positions
        keys = in_form_order(positions | answers if self._unanswered_left else answers, positions)
        blocks = []
        for heading, questions in groupby((question_at(level, key) for key in keys), wording.heading):
            inner = [block for each in questions if (block := self.block(each, answers, place, wording))]
            blocks += [Block("", heading, "group", entries=[inner])] if heading and inner else inner
        return blocks

    def block(self, question: Question, answers: Answers, place: _Place, wording: Wording) -> Block | None:
        key, text = question.key, wording.question(question)
        if question.type == "REPEAT" and key in answers:
            entries = [
                self.blocks(question, entry, (*place, (key, number)), wording.inside(question, entry, number))
                for number, entry in enumerate(answers[key], 1)
            ]
            return Block(key, text, "repeat", entries=entries)
        if fields := self._fields.get((place, key)):
            return _answered(question, text, fields, lambda words: wording.text(words, question))
        if question.type == "LOOKUP" and key in answers:  # the object has no data in the copied columns
            return Block(key, text, "text", [answers[key]["name"]])
        if not self._unanswered_left:
            return None
        self._unanswered_left -= 1
        return Block(key, text, "unanswered")


def _answered(question: Question, text: str, fields: list[Field], say: _Say) -> Block:
    key = question.key
    match question.type:
        case "FILE_UPLOAD":
            return Block(key, text, "files", files=[attachment(field.file) for field in fields if field.file])
        case "RANKING":
            ranked = sorted(fields, key=lambda field: int(field.value or 0))
            return Block(key, text, "ranking", [say(field.option.text) for field in ranked if field.option])
        case "MATRIX":
            return _matrix(question, text, fields, say)
        case "LOOKUP" if looked_up := fields[0].looked_up:
            return Block(key, text, "pairs" if question.options else "text", [looked_up["name"]], _pairs(fields, say))
        case kind if question.options and (kind in BOX_TYPES or kind == "RATE_SCALE"):
            return Block(key, text, "pairs", pairs=_pairs(fields, say))
    return Block(key, text, "text" if len(fields) == 1 else "list", [_answer_text(field, say) for field in fields])


def _answer_text(field: Field, say: _Say) -> str:
    option = field.cell_option or field.option
    if field.typed and option:
        return f"{say(option.text)}: {field.typed}"
    if field.type == "CHECKBOX" and field.column and field.value == field.column.text:
        return "Yes"
    # A choice that the form lacks has its key as its text, and that is the respondent's and not the form's.
    chosen = option and field.value == option.text != option.key
    return (say(field.value or "") if chosen else "") or field.value or ""


def _pairs(fields: list[Field], say: _Say) -> list[Pair]:
    return [Pair(say(field.option.text), _answer_text(field, say)) for field in fields if field.option]


def _matrix(question: Question, text: str, fields: list[Field], say: _Say) -> Block:
    rows, columns = _few(question.options), _few(question.columns)
    cell_texts: dict[tuple[str, str], list[str]] = {}
    for field in fields:
        if field.option and field.column:
            rows[field.option.key], columns[field.column.key] = field.option.text, field.column.text
            cell_texts.setdefault((field.option.key, field.column.key), []).append(_answer_text(field, say))
    rows, columns = ({key: say(words) for key, words in parts.items()} for parts in (rows, columns))
    cells = {place: ", ".join(texts) for place, texts in cell_texts.items()}
    if len(rows) * len(columns) > _MAX_CELLS_PER_ANSWER * len(cells):
        pairs = [Pair(f"{rows[row]}, {columns[column]}", cell) for (row, column), cell in cells.items()]
        return Block(question.key, text, "pairs", pairs=pairs)
    order = in_form_order(columns, question.column_positions)
    lines = [[name, *(cells.get((row, column), "") for column in order)] for row, name in rows.items()]
    return Block(question.key, text, "table", table=Table([columns[key] for key in order], lines))


def _few(parts: Sequence[_Part]) -> dict[str, str]:
    return {part.key: part.text for part in parts} if len(parts) <= _MAX_EMPTY_PARTS else {}


def attachment(file: File) -> Attachment:
    name = file["name"]
    if "id" in file:
        photo = (file["type"] or "").lower() in _PHOTO_TYPES or name.lower().endswith(_PHOTO_ENDINGS)
        return Attachment(name, _size(file["size"] or 0), file_id=file["id"], photo=photo)
    if "url" in file:
        on_the_web = file["url"].lower().startswith(("http://", "https://"))
        return Attachment(name, "kept by another service", url=file["url"] if on_the_web else None)
    return Attachment(name, "not received")


def _size(size: int) -> str:
    if size < 1000:
        return f"{size} byte{'' if size == 1 else 's'}"
    return f"{size / 1000:.0f} kB" if size < 999_500 else f"{size / 1_000_000:.1f} MB"
