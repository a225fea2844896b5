"""Reads a spreadsheet as submissions in formrelay's own JSON, one for each row."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from formrelay.base import exact_json
from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.cells import CellReader
from formrelay.formats.spreadsheets.export import as_before_export
from formrelay.formats.spreadsheets.headings import Headings, Target
from formrelay.formats.spreadsheets.table import SURE, Table, is_spreadsheet, open_table
from formrelay.forms.answers import LookedUp
from formrelay.forms.checking import AnswerChecker
from formrelay.forms.model import Form, Question
from formrelay.forms.submission import read_submission

__all__ = ["is_spreadsheet", "read_spreadsheet"]

_KEY = Target(("key",))


def read_spreadsheet(
    data: bytes, form: Form, *, encoding: str | None, date_order: str | None, decimal_mark: str | None, limits: Limits
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row's number and submission. A later row can cast doubt on an earlier one, so read all before sending any.

    A table that reads to its end fits its form, but for the ids of lookups, which only the data model can tell.
    """
    reader, headings = CellReader(date_order, decimal_mark), Headings(form)
    table = as_before_export(open_table(data, lambda cell: SURE * headings.recognises(cell), encoding, limits))
    targets = _targets(table, headings, form)
    has_keys = _KEY in targets
    first_with_key: dict[str, tuple[int, str]] = {}
    doubt_at = ""
    for number, cells in table.rows:
        submission: dict[str, Any] = {"answers": {}}
        for heading, target, cell in zip(table.headings, targets, cells, strict=True):
            if not cell:
                continue
            try:
                if target is None:
                    raise BadContent(
                        f"the form has no question for {quoted(cell)}. Rename or delete the column."
                        + headings.advice(heading)
                    )
                _put(submission, target.path, reader.read(target, cell))
            except BadContent as error:
                raise BadContent(f"Row {number}, column {quoted(heading)}: {error}") from None
            if not doubt_at and reader.numbers.doubt:
                doubt_at = f"Row {number}, column {quoted(heading)}"
        _check(number, submission, form, limits)
        if has_keys:
            _check_key(number, submission, first_with_key)
        yield number, submission
    if doubt := reader.numbers.doubt:
        raise BadContent(f"{doubt_at}: {doubt}")


def _targets(table: Table, headings: Headings, form: Form) -> list[Target | None]:
    """Where each column's cells go. None for a column that the form lacks, which is allowed while it is empty."""
    targets = []
    by_path: dict[tuple[str | int, ...], str] = {}
    for heading in table.headings:
        try:
            target = headings.find(heading)
        except BadContent as error:
            raise BadContent(f"Row {table.header_row}: the heading {error}") from None
        if target and target.path in by_path:
            raise BadContent(
                f"Row {table.header_row}: the columns {quoted(by_path[target.path])} and {quoted(heading)} "
                "hold the same answer. Delete one."
            )
        if target:
            by_path[target.path] = heading
        targets.append(target)
    if not any(target and target.question for target in targets):
        unknown = next((heading for heading, target in zip(table.headings, targets, strict=True) if not target), "")
        raise BadContent(
            f"Row {table.header_row}: no heading is a question of the form {quoted(form.key)}. "
            f"Put a row of question keys above the answers.{headings.advice(unknown)}"
        )
    return targets


def _put(submission: dict[str, Any], path: tuple[str | int, ...], value: Any) -> None:
    holder: Any = submission
    for step, following in pairwise(path):
        if isinstance(step, int):
            holder.extend({} for _ in range(step + 1 - len(holder)))
            holder = holder[step]
        else:
            holder = holder.setdefault(step, [] if isinstance(following, int) else {})
    holder[path[-1]] = value


def _any_object(question: Question, wanted: str) -> LookedUp:
    return LookedUp(id=wanted, name=wanted, values={})


def _check(number: int, document: dict[str, Any], form: Form, limits: Limits) -> None:
    """Check a whole row by the server's rules, for faults that no single cell shows, such as a wrong total."""
    limits.check("answers_bytes", len(exact_json.encode(document["answers"])), f"Row {number}")
    try:
        submission = read_submission(document)
        AnswerChecker(form, _any_object).check(submission.answers, completed=submission.completed)
    except BadContent as error:
        raise BadContent(f"Row {number}: {str(error).removeprefix('answers.')}") from None


def _check_key(number: int, submission: dict[str, Any], first_with_key: dict[str, tuple[int, str]]) -> None:
    place = f'Row {number}, column "key"'
    if "key" not in submission:
        raise BadContent(
            f"{place}: the key is blank, so a second run would send the row again. Fill it in, or delete the column."
        )
    digest = exact_json.digest(submission)
    first, first_digest = first_with_key.setdefault(submission["key"], (number, digest))
    if digest != first_digest:
        raise BadContent(f"{place}: row {first} has the key {quoted(submission['key'])} too. Change one of them.")
