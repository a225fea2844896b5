"""Format version 8: destinations have names, and a queue knows when it must go one at a time."""

import json
from collections import defaultdict
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import sqlalchemy as sa
from alembic import op

revision = "8"
down_revision = "7"


def upgrade() -> None:
    op.add_column("queues", sa.Column("one_at_a_time", sa.Boolean(), nullable=False, server_default=sa.text("false")))
    columns: tuple[sa.ColumnClause[Any], ...] = (
        sa.column("id"),
        sa.column("form_id"),
        sa.column("settings", sa.LargeBinary),
    )
    destinations = sa.table("destinations", *columns, sa.column("deleted", sa.Boolean))
    live = sa.select(*columns).where(~destinations.c.deleted).order_by(destinations.c.id)
    taken: defaultdict[int, set[str]] = defaultdict(set)
    for destination_id, form_id, stored in op.get_bind().execute(live).all():
        settings = json.loads(stored)
        host = urlsplit(settings["url"]).hostname or ""
        names = (host if number == 1 else f"{host}-{number}" for number in count(1))
        settings["name"] = next(name for name in names if name not in taken[form_id])
        taken[form_id].add(settings["name"])
        named = destinations.update().values(settings=json.dumps(settings).encode())
        op.execute(named.where(destinations.c.id == destination_id))
