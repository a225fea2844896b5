"""Format version 3: the console records its actions, to recognise a repeat."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "actions",
        sa.Column("number", _NUMBER, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("owner_id", _NUMBER, nullable=False),
        sa.Column("page", sa.LargeBinary, nullable=False),
        sa.Column("address", sa.Text, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("ended", sa.Boolean, nullable=False, server_default=sa.text("false")),
        sa.Column("met_erasure", sa.Boolean, nullable=False, server_default=sa.text("false")),
        sa.Column("outcome", sa.LargeBinary),
        sa.PrimaryKeyConstraint("number", name="actions_pk"),
        sa.UniqueConstraint("id", name="actions_id_uq"),
        sa.ForeignKeyConstraint(["owner_id"], ["owners.id"], name="actions_owner_id_fk", ondelete="CASCADE"),
        sqlite_autoincrement=True,
    )
    op.create_index("actions_owner_id_page_ix", "actions", ["owner_id", "page"])
    op.create_index("actions_owner_id_address_number_ix", "actions", ["owner_id", "address", "number"])
