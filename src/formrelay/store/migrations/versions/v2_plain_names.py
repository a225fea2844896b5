"""Format version 2: each column name means one thing, and a destination's settings are flat and name their type."""

from alembic import op

revision = "2"
down_revision = "1"

_RENAMED = [
    ("submissions", "id", "respondent_id"),
    ("submissions", "guid", "submission_id"),
    ("submissions", "announce_at", "enqueue_at"),
    *((table, "submission_id", "respondent_id") for table in ("submission_keys", "revisions", "files", "copies")),
    ("deliveries", "submission_id", "respondent_id"),
    ("destinations", "rested_at", "rate_limited_until"),
    ("form_versions", "ledger", "issued_numbers"),
]


def upgrade() -> None:
    for table, old, new in _RENAMED:
        op.execute(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
    for table in ("files", "deliveries"):
        op.drop_index(f"{table}_submission_id_ix", table)
        op.create_index(f"{table}_respondent_id_ix", table, ["respondent_id"])
    op.drop_index("submissions_form_id_id_ix", "submissions")
    op.create_index("submissions_form_id_respondent_id_ix", "submissions", ["form_id", "respondent_id"])
