"""Reads a submission or an edit in formrelay's own JSON. The answers in it are checked later, by `checking`."""

from typing import Any

from msgspec import Struct

from formrelay.base.clock import parse_moment
from formrelay.base.errors import BadContent
from formrelay.base.exact_json import expect_bool, expect_object, expect_whole_number, optional_text

ROW_MEMBERS = ("instance_id", "tool", "submission_id")
"""What a row of an export may say besides: the id of the record that it was made from, `kobo` if that is Kobo's, and
the id of the submission that formrelay exported."""


class Submission(Struct, frozen=True):
    answers: Any  # not checked yet
    key: str | None
    completed: bool
    submitted_at: int | None
    by: str | None
    form_version: int | None


class Edit(Struct, frozen=True):
    answers: Any  # not checked yet
    completed: bool | None = None
    by: str | None = None
    comment: str | None = None
    revision: int | None = None  # the one that the edit started from


_OF_ROW = (*Submission.__struct_fields__, *ROW_MEMBERS)


def read_submission(document: Any, *, is_row: bool = False) -> Submission:
    if "answers" not in expect_object(document, "The submission"):
        raise BadContent('The submission has no "answers". Send {"answers": {"question key": "answer"}}.')
    members = expect_object(document, "The submission", _OF_ROW if is_row else Submission.__struct_fields__)
    submitted_at = optional_text(members.get("submitted_at"), "submitted_at")
    return Submission(
        answers=members["answers"],
        key=optional_text(members.get("key"), "key"),
        completed=_completed(members) is not False,
        submitted_at=None if submitted_at is None else parse_moment(submitted_at, "submitted_at"),
        by=optional_text(members.get("by"), "by"),
        form_version=_number(members, "form_version"),
    )


def read_edit(document: Any) -> Edit:
    members = expect_object(document, "The edit", Edit.__struct_fields__)
    return Edit(
        answers={} if members.get("answers") is None else members["answers"],
        completed=_completed(members),
        by=optional_text(members.get("by"), "by"),
        comment=optional_text(members.get("comment"), "comment"),
        revision=_number(members, "revision"),
    )


def _completed(members: dict[str, Any]) -> bool | None:
    return None if members.get("completed") is None else expect_bool(members["completed"], "completed")


def _number(members: dict[str, Any], name: str) -> int | None:
    return None if members.get(name) is None else expect_whole_number(members[name], name)
