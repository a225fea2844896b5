"""Format version 11: submissions have an index by their time, for lists and exports."""

from alembic import op

revision = "11"
down_revision = "10"


def upgrade() -> None:
    op.create_index("submissions_by_time_ix", "submissions", ["form_id", "submitted_at", "respondent_id", "deleted"])
