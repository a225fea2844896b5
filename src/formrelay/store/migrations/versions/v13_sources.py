"""Format version 13: sources and their records, held destinations, silence, and alerts that are about a form."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "13"
down_revision = "12"

_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_NEW_COLUMNS: dict[str, dict[str, Any]] = {
    "forms": {"expect_every": sa.BigInteger, "expected_since": sa.BigInteger, "silence_alerted_since": sa.BigInteger},
    "submissions": {"received_at": sa.BigInteger},
    "destinations": {"held_from_version": sa.Integer, "released_up_to": sa.BigInteger},
    "alerts": {"queue_id": sa.BigInteger, "form_id": sa.BigInteger, "subject": sa.Text, "path": sa.Text},
}
# A deleted submission has lost its first revision.
_SET_RECEIVED_AT = """
    UPDATE submissions SET received_at = coalesce(
        (SELECT created_at FROM revisions WHERE respondent_id = submissions.respondent_id AND number = 1), submitted_at
    )
    WHERE respondent_id IN (SELECT max(respondent_id) FROM submissions GROUP BY form_id, token_id)
"""


def upgrade() -> None:
    op.execute("ALTER TABLE alerts RENAME COLUMN queue_id TO required_queue_id")  # SQLite cannot drop a NOT NULL
    for table, columns in _NEW_COLUMNS.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    op.execute("UPDATE alerts SET queue_id = required_queue_id")
    op.execute("ALTER TABLE alerts DROP COLUMN required_queue_id")
    op.execute(_SET_RECEIVED_AT)
    _partial_index("submissions_token_ix", "submissions", ["token_id", "respondent_id"], "token_id IS NOT NULL")
    op.create_table(
        "sources",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("form_id", _NUMBER, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("due_at", sa.BigInteger),
        sa.Column("leased_to", sa.Text),
        sa.Column("auth", sa.LargeBinary, nullable=False),
        sa.Column("settings", sa.LargeBinary, nullable=False),
        sa.Column("status", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="sources_pk"),
        sa.ForeignKeyConstraint(["form_id"], ["forms.id"], name="sources_form_id_fk", ondelete="CASCADE"),
        sa.UniqueConstraint("form_id", name="sources_form_id_uq"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "origins",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("source_id", _NUMBER, nullable=False),
        sa.Column("key_hash", sa.BigInteger, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("seen_round", sa.BigInteger, nullable=False),
        sa.Column("respondent_id", sa.BigInteger),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("stamp", sa.Text, nullable=False),
        sa.Column("files_stamp", sa.Text),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("problem", sa.Text),
        sa.Column("refused", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="origins_pk"),
        sa.ForeignKeyConstraint(["source_id"], ["sources.id"], name="origins_source_id_fk", ondelete="CASCADE"),
        sqlite_autoincrement=True,
    )
    op.create_index("origins_source_id_key_hash_ix", "origins", ["source_id", "key_hash"])
    _partial_index("origins_gone_ix", "origins", ["source_id", "id"], "state = 'gone'")
    _partial_index("origins_problems_ix", "origins", ["source_id", "id"], "problem IS NOT NULL")


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))
