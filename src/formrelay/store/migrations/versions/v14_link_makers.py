"""Format version 14: a sign-in link records the admin who made it."""

import sqlalchemy as sa
from alembic import op

revision = "14"
down_revision = "13"


def upgrade() -> None:
    op.add_column("sign_ins", sa.Column("made_by", sa.BigInteger))
