"""The form, the answers of each revision, and the destinations that every form has."""

import base64
import zlib
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from benchmarks.soak.record import Change, Event, Submission

STATUSES = {"safe": 50, "unsafe": 44, "urgent": 6}  # with the percent of submissions that have each
PHOTO = "photo.txt"


class Route(NamedTuple):
    """A destination that every form has, each with a queue of its own."""

    name: str
    kind: Literal["http", "tables", "mirror"]
    statuses: tuple[str, ...] = tuple(STATUSES)  # its condition
    at_once: int = 1  # the most deliveries that can be under way in one queue

    @property
    def keeps_whole_order(self) -> bool:
        return self.kind == "http" and self.at_once == 1

    @property
    def when(self) -> str | None:
        return " OR ".join(f"status.{each}" for each in self.statuses) if len(self.statuses) < len(STATUSES) else None

    def events(self, submission: Submission) -> dict[int, Event]:
        """What this destination is told of a submission, by revision."""
        events: dict[int, Event] = {}
        has_copy = False
        for change in submission.changes:
            matches = change.status in self.statuses
            if matches or has_copy:
                events[change.revision] = "deleted" if not matches else "modified" if has_copy else "created"
            has_copy = matches
        return events


ORDERED = Route("ordered HTTP", "http")
ORDERED_CONDITIONAL = Route("ordered HTTP with a condition", "http", ("unsafe", "urgent"))
PARALLEL = Route("parallel HTTP", "http", at_once=8)
PARALLEL_CONDITIONAL = Route("parallel HTTP with a condition", "http", ("safe", "unsafe"), at_once=3)
TABLES = Route("PostgreSQL tables", "tables", ("unsafe", "urgent"), at_once=500)
MIRROR = Route("FTP mirror", "mirror", ("urgent",))
ROUTES = (ORDERED, ORDERED_CONDITIONAL, PARALLEL, PARALLEL_CONDITIONAL, TABLES, MIRROR)


def form(key: str) -> dict[str, Any]:
    def question(key: str, kind: str = "SINGLE_LINE", **more: Any) -> dict[str, Any]:
        return {"key": key, "type": kind, "text": key.capitalize(), **more}

    questions = [
        question("site"),
        question("note"),
        question("status", "PICK_ONE", options=[{"key": status} for status in STATUSES]),
        question("defects", "REPEAT", questions=[question("part")]),
        question("photo", "FILE_UPLOAD"),
    ]
    return {"key": key, "name": "Inspection", "questions": questions}


def note(submission: Submission, change: Change) -> str:
    """A text that no other revision of any submission has. It is also the content of the photo."""
    return f"Revision {change.revision} of {submission.key}"


def answers(submission: Submission, change: Change) -> dict[str, Any]:
    text = note(submission, change)
    photo = {"name": PHOTO, "type": "text/plain", "base64": base64.b64encode(text.encode()).decode()}
    return {
        "site": f"Site of {submission.key}",
        "note": text,
        "status": change.status,
        "defects": [{"part": f"{text}, part {number}"} for number in range(change.defects)],
        "photo": photo if change.has_photo else None,
    }


def digest(values: Iterable[str | None]) -> int:
    """A checksum of a submission's answers in the form's order, without the photo."""
    return zlib.crc32("|".join(map(str, values)).encode())


def digest_of_answers(given: dict[str, Any]) -> int:
    parts = (defect.get("part") for defect in given.get("defects", ()))
    return digest((given.get("site"), given.get("note"), given.get("status"), *parts))


class _Field(Struct, rename="pascal"):
    value: str | None


class _Question(Struct, rename="pascal"):
    question_type: str
    fields: list[_Field]


class _Respondent(Struct):
    id: int = msgspec.field(name="RespondentID")
    revision: int = msgspec.field(name="Revision")


class Payload(Struct, rename="pascal"):
    """The parts of a sender's default payload that are checked."""

    event: Event
    respondent: _Respondent
    response: list[_Question]

    def digest(self) -> int:
        questions = (question for question in self.response if question.question_type != "FILE_UPLOAD")
        return digest(field.value for question in questions for field in question.fields)


read_payload = msgspec.json.Decoder(Payload).decode
