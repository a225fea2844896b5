"""Format version 15: a version of each owner's settings, the source of a revision, and two indexes for idling."""

import sqlalchemy as sa
from alembic import op

revision = "15"
down_revision = "14"


def upgrade() -> None:
    op.add_column("revisions", sa.Column("source_id", sa.BigInteger))
    op.add_column("owners", sa.Column("settings_version", sa.BigInteger, nullable=False, server_default=sa.text("0")))
    for name, column in (
        ("destinations_unchecked_ix", "checked_up_to"),
        ("destinations_released_ix", "released_up_to"),
    ):
        where = sa.text(f"{column} IS NOT NULL")
        op.create_index(name, "destinations", [column], sqlite_where=where, postgresql_where=where)
