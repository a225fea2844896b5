"""Format version 6: a form's version has the string that phones know it by, and says what keeps it from them."""

import json
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from alembic import op
from lxml import etree

from formrelay.formats.xforms.phones import needed_media, phone_problems

revision = "6"
down_revision = "5"


def upgrade() -> None:
    op.add_column("form_versions", sa.Column("served_version", sa.Text))
    op.add_column("form_versions", sa.Column("phone_problems", sa.LargeBinary))
    op.add_column("form_versions", sa.Column("missing_media", sa.LargeBinary))
    binary = (sa.column(name, sa.LargeBinary) for name in ("xform", "media", "phone_problems", "missing_media"))
    plain: Iterable[sa.ColumnClause[Any]] = map(sa.column, ("form_id", "version", "source_version", "served_version"))
    versions, connection = sa.table("form_versions", *plain, *binary), op.get_bind()
    served = sa.select(versions.c.form_id, versions.c.version).where(versions.c.xform.is_not(None))
    for form_id, version in connection.execute(served).all():
        one = (versions.c.form_id == form_id) & (versions.c.version == version)
        row = connection.execute(sa.select(versions).where(one)).one()
        root = etree.fromstring(row.xform, etree.XMLParser(huge_tree=True))
        # Only a version that no phone can open is withdrawn. One with a lesser fault may be in use.
        problems = [each.by_line() for each in phone_problems(root) if each.on_opening]
        held = {medium["name"] for medium in json.loads(row.media)}
        missing = [name for name in needed_media(root) if name not in held]
        lists = {"phone_problems": json.dumps(problems).encode(), "missing_media": json.dumps(missing).encode()}
        string = None if problems else row.source_version or ""
        op.execute(versions.update().values(served_version=string, **lists).where(one))
