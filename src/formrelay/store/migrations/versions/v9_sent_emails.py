"""Format version 9: the emails of the last hour are counted, to hold each account to its limit."""

import sqlalchemy as sa
from alembic import op

revision = "9"
down_revision = "8"

_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "sent_emails",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("owner_id", _NUMBER, nullable=False),
        sa.Column("sent_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id", name="sent_emails_pk"),
        sa.ForeignKeyConstraint(["owner_id"], ["owners.id"], name="sent_emails_owner_id_fk", ondelete="CASCADE"),
        sqlite_autoincrement=True,
    )
    op.create_index("sent_emails_owner_id_sent_at_ix", "sent_emails", ["owner_id", "sent_at"])
