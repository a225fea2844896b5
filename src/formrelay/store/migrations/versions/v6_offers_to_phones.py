"""Format version 6: a form's version has the string that phones know it by, and says what keeps it from them.

`phone_problems` stays null, which tells the running service that it has yet to check the stored XForm.
"""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"


def upgrade() -> None:
    op.add_column("form_versions", sa.Column("served_version", sa.Text))
    op.add_column("form_versions", sa.Column("phone_problems", sa.LargeBinary))
    op.add_column("form_versions", sa.Column("missing_media", sa.LargeBinary))
    op.execute("UPDATE form_versions SET served_version = COALESCE(source_version, '') WHERE xform IS NOT NULL")
