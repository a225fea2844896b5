"""Format version 15: an owner's settings have a version, and destinations with background work have indexes."""

import sqlalchemy as sa
from alembic import op

revision = "15"
down_revision = "14"


def upgrade() -> None:
    op.add_column("owners", sa.Column("settings_version", sa.BigInteger, nullable=False, server_default=sa.text("0")))
    for name, column in (
        ("destinations_unchecked_ix", "checked_up_to"),
        ("destinations_released_ix", "released_up_to"),
    ):
        where = sa.text(f"{column} IS NOT NULL")
        op.create_index(name, "destinations", [column], sqlite_where=where, postgresql_where=where)
