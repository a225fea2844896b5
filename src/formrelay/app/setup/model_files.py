"""Writes a data model as a CSV file that loads as the same objects."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from formrelay.forms.answers import LookedUp
from formrelay.store.queries.models import DataModel


class ModelFile(NamedTuple):
    content: bytes
    id_column: str
    name_pattern: str | None


def write_model(model: DataModel, objects: Sequence[LookedUp]) -> ModelFile:
    """A model that was stored without its id column and name pattern gets those that fit its objects."""
    columns, pattern = list(model.columns), model.name_pattern
    id_column = model.id_column or next(
        (column for column in columns if all(each["values"].get(column) == each["id"] for each in objects)), columns[0]
    )
    rows = [[each["values"].get(column, "") for column in columns] for each in objects]
    if model.id_column is None and objects:
        fitting = (
            guess for guess in _guesses(columns, objects) if all(_name(guess, each) == each["name"] for each in objects)
        )
        if (pattern := next(fitting, None)) is None:
            columns.append("formrelay name")
            pattern, rows = "{formrelay name}", [[*row, each["name"]] for row, each in zip(rows, objects, strict=True)]
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows([columns, *sorted(rows)])
    return ModelFile(text.getvalue().encode(), id_column, pattern)


def _guesses(columns: Sequence[str], objects: Sequence[LookedUp]) -> Iterator[str]:
    yield from (f"{{{column}}}" for column in columns)
    for each in objects[:20]:
        marks = {value: f"{{{column}}}" for column, value in each["values"].items()}
        parts = re.split("(" + "|".join(map(re.escape, sorted(marks, key=len, reverse=True))) + ")", each["name"])
        yield "".join(marks.get(part, part) for part in parts)


def _name(pattern: str, found: LookedUp) -> str:
    parts = re.split(r"\{([^{}]*)\}", pattern)
    parts[1::2] = [found["values"].get(column, "") for column in parts[1::2]]
    return "".join(parts).strip() if any(parts[1::2]) else found["id"]
