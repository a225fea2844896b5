"""Format version 7: what the field last said of a submission, and the records that stored edits still await."""

import hashlib
import html
import json
import re

import sqlalchemy as sa
from alembic import op

revision = "7"
down_revision = "6"

_DEPRECATED_ID = re.compile(r"[<:]deprecatedID(?:\s[^<>]*)?(?<!/)>\s*([^<\s][^<]*)</")
_ROWS_AT_ONCE = 200


def upgrade() -> None:
    number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "field_states",
        sa.Column("respondent_id", number, nullable=False),
        sa.Column("state", sa.LargeBinary),
        sa.Column("digest", sa.Text),
        sa.Column("merged_into", sa.BigInteger),
        sa.PrimaryKeyConstraint("respondent_id", name="field_states_pk"),
        sa.ForeignKeyConstraint(
            ["respondent_id"], ["submissions.respondent_id"], name="field_states_respondent_id_fk", ondelete="CASCADE"
        ),
    )
    _await_predecessors()


def _await_predecessors() -> None:
    """A submission that began with an edit awaits the record which that edit replaces."""
    connection, awaited, after = op.get_bind(), set(), 0
    firsts = sa.text(
        "SELECT respondent_id, form_id, original FROM submissions JOIN revisions USING (respondent_id) "
        "WHERE number = 1 AND original_type = 'application/xml' AND original IS NOT NULL AND respondent_id > :after "
        "ORDER BY respondent_id LIMIT :rows"
    )
    add = sa.text(
        "INSERT INTO submission_keys (form_id, key_digest, respondent_id, fingerprint) "
        "VALUES (:form_id, :digest, :respondent_id, :fingerprint)"
    )
    while rows := connection.execute(firsts, {"after": after, "rows": _ROWS_AT_ONCE}).all():
        for respondent_id, form_id, original in rows:
            xml = bytes(original)
            if found := _DEPRECATED_ID.search(xml.decode(json.detect_encoding(xml), "replace")):
                digest = hashlib.sha256(f"awaited\n{html.unescape(found[1]).strip()}".encode()).digest()
                if (form_id, digest) not in awaited:
                    awaited.add((form_id, digest))
                    connection.execute(
                        add, {"form_id": form_id, "digest": digest, "respondent_id": respondent_id, "fingerprint": b""}
                    )
        after = rows[-1].respondent_id
