"""Format version 10: a type of destination can keep notes, such as the paths of a mirror."""

import sqlalchemy as sa
from alembic import op

revision = "10"
down_revision = "9"

_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "notes",
        sa.Column("destination_id", _NUMBER, nullable=False),
        sa.Column("subject", sa.LargeBinary, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.Column("in_doubt", sa.Boolean, nullable=False, server_default=sa.text("false")),
        sa.PrimaryKeyConstraint("destination_id", "subject", name="notes_pk"),
        sa.ForeignKeyConstraint(
            ["destination_id"], ["destinations.id"], name="notes_destination_id_fk", ondelete="CASCADE"
        ),
    )
