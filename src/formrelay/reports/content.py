"""The content of the report on one revision. The HTML page, the PDF and the console each give it a layout.

Every string in it is plain text, and much of it was typed by strangers: whoever shows it must escape it.
"""

from collections.abc import Sequence
from typing import Literal, TypeVar

from msgspec import Struct

from formrelay.base.clock import as_datetime
from formrelay.forms.answers import Answers, File, Revision, in_form_order
from formrelay.forms.fields import Field, flatten
from formrelay.forms.label import render_label
from formrelay.forms.model import BOX_TYPES, Column, Form, Option, Question, question_at

_PHOTO_TYPES = frozenset({"image/jpeg", "image/png", "image/gif", "image/webp"})
_PHOTO_ENDINGS = (".jpg", ".jpeg", ".png", ".gif", ".webp")

# What nobody answered is shown only so far, so that a report grows with the answers and not with the form.
_MAX_UNANSWERED = 2000
_MAX_EMPTY_PARTS = 12
_MAX_CELLS_PER_ANSWER = 200

_Part = TypeVar("_Part", Option, Column)
_Place = tuple[tuple[str, int | None], ...]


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
    """A question with its answer. `kind` says which of the members below it holds the answer."""

    key: str
    question: str
    kind: Literal["unanswered", "text", "list", "ranking", "pairs", "table", "files", "repeat"]
    texts: Sequence[str] = ()  # text (one), list, ranking (best first); above the pairs, a looked-up object's name
    pairs: Sequence[Pair] = ()
    table: Table | None = None
    files: Sequence[Attachment] = ()
    entries: Sequence[Sequence["Block"]] = ()  # repeat


class Report(Struct, frozen=True):
    title: str  # the form's name
    label: str
    facts: list[Pair]  # who, when and which revision
    blocks: list[Block]


def build_report(revision: Revision) -> Report:
    blocks = _BlockBuilder(revision).blocks(revision.form, revision.answers, ())
    return Report(revision.form.name, render_label(revision), _facts(revision), blocks)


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

    def blocks(self, level: Form | Question, answers: Answers, place: _Place) -> list[Block]:
        positions = level.question_positions
        blocks = []
        for key in in_form_order(positions | answers if self._unanswered_left else answers, positions):
            question = question_at(level, key)
            if question.type == "REPEAT" and key in answers:
                numbered = enumerate(answers[key], 1)
                entries = [self.blocks(question, entry, (*place, (key, number))) for number, entry in numbered]
                blocks.append(Block(key, question.text, "repeat", entries=entries))
            elif fields := self._fields.get((place, key)):
                blocks.append(_answered(question, fields))
            elif question.type == "LOOKUP" and key in answers:  # the object has no data in the copied columns
                blocks.append(Block(key, question.text, "text", [answers[key]["name"]]))
            elif self._unanswered_left:
                self._unanswered_left -= 1
                blocks.append(Block(key, question.text, "unanswered"))
        return blocks


def _answered(question: Question, fields: list[Field]) -> Block:
    key, text = question.key, question.text
    match question.type:
        case "FILE_UPLOAD":
            return Block(key, text, "files", files=[attachment(field.file) for field in fields if field.file])
        case "RANKING":
            ranked = sorted(fields, key=lambda field: int(field.value or 0))
            return Block(key, text, "ranking", [field.option.text for field in ranked if field.option])
        case "MATRIX":
            return _matrix(question, fields)
        case "LOOKUP" if looked_up := fields[0].looked_up:
            return Block(key, text, "pairs" if question.options else "text", [looked_up["name"]], _pairs(fields))
        case kind if question.options and (kind in BOX_TYPES or kind == "RATE_SCALE"):
            return Block(key, text, "pairs", pairs=_pairs(fields))
    return Block(key, text, "text" if len(fields) == 1 else "list", [_answer_text(field) for field in fields])


def _answer_text(field: Field) -> str:
    if field.typed and (option := field.cell_option or field.option):
        return f"{option.text}: {field.typed}"
    checked = field.type == "CHECKBOX" and field.column and field.value == field.column.text
    return "Yes" if checked else field.value or ""


def _pairs(fields: list[Field]) -> list[Pair]:
    return [Pair(field.option.text, _answer_text(field)) for field in fields if field.option]


def _matrix(question: Question, fields: list[Field]) -> Block:
    rows, columns = _few(question.options), _few(question.columns)
    cell_texts: dict[tuple[str, str], list[str]] = {}
    for field in fields:
        if field.option and field.column:
            rows[field.option.key], columns[field.column.key] = field.option.text, field.column.text
            cell_texts.setdefault((field.option.key, field.column.key), []).append(_answer_text(field))
    cells = {place: ", ".join(texts) for place, texts in cell_texts.items()}
    if len(rows) * len(columns) > _MAX_CELLS_PER_ANSWER * len(cells):
        pairs = [Pair(f"{rows[row]}, {columns[column]}", cell) for (row, column), cell in cells.items()]
        return Block(question.key, question.text, "pairs", pairs=pairs)
    order = in_form_order(columns, question.column_positions)
    lines = [[text, *(cells.get((row, column), "") for column in order)] for row, text in rows.items()]
    return Block(question.key, question.text, "table", table=Table([columns[key] for key in order], lines))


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
