"""Format version 15: the destinations with work in the background are found without reading them all."""

import sqlalchemy as sa
from alembic import op

revision = "15"
down_revision = "14"


def upgrade() -> None:
    for name, column in (
        ("destinations_unchecked_ix", "checked_up_to"),
        ("destinations_released_ix", "released_up_to"),
    ):
        where = sa.text(f"{column} IS NOT NULL")
        op.create_index(name, "destinations", [column], sqlite_where=where, postgresql_where=where)
