"""Format version 4: a form's version keeps its file, and a data model its id column and name pattern."""

import json
import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"

_SAMPLE = 1000


def upgrade() -> None:
    op.add_column("form_versions", sa.Column("file_name", sa.Text))
    op.add_column("form_versions", sa.Column("file", sa.LargeBinary))
    op.add_column("models", sa.Column("id_column", sa.Text))
    op.add_column("models", sa.Column("name_pattern", sa.Text))
    names = ("id", "load_id", "id_column", "name_pattern")
    models = sa.table("models", sa.column("columns", sa.LargeBinary), *map(sa.column, names))
    stored = sa.table("model_objects", sa.column("load_id"), sa.column("object", sa.LargeBinary))
    for model in op.get_bind().execute(sa.select(models)).all():
        some = sa.select(stored.c.object).where(stored.c.load_id == model.load_id).limit(_SAMPLE)
        if objects := [json.loads(each) for each in op.get_bind().execute(some).scalars()]:
            columns = json.loads(model.columns)
            found = {"id_column": _id_column(columns, objects), "name_pattern": _name_pattern(columns, objects)}
            usable = {name: text if text and "\0" not in text else None for name, text in found.items()}
            op.execute(models.update().values(**usable).where(models.c.id == model.id))


def _id_column(columns: list[str], objects: list[Any]) -> str | None:
    """Earlier versions did not store it, so it is the column that explains every id."""
    return next((name for name in columns if all(each["values"].get(name) == each["id"] for each in objects)), None)


def _name_pattern(columns: list[str], objects: list[Any]) -> str | None:
    """A pattern that explains every name: one column, or what remains of a name when its values are taken out."""
    fullest = sorted(objects, key=lambda each: len(each["values"]), reverse=True)[:20]
    for parts in (*(["", name, ""] for name in (*columns[1:], *columns[:1])), *map(_pattern_of, fullest)):
        if all(_name(parts, each) == each["name"] for each in objects):
            return "".join(f"{{{part}}}" if index % 2 else part for index, part in enumerate(parts))
    return None


def _pattern_of(stored: Any) -> list[str]:
    """Texts and column names in turn."""
    columns = {value: name for name, value in stored["values"].items()}
    parts = re.split(f"({'|'.join(map(re.escape, sorted(columns, key=len, reverse=True)))})", stored["name"])
    return [columns.get(part, "") if index % 2 else part for index, part in enumerate(parts)]


def _name(parts: list[str], stored: Any) -> str:
    texts = [stored["values"].get(part, "") if index % 2 else part for index, part in enumerate(parts)]
    return "".join(texts).strip() if any(texts[1::2]) else str(stored["id"])
