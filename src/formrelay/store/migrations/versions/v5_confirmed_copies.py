"""Format version 5: what each receiver has confirmed, revisions that only rise, and alerts that count failures."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"

_LAST = "(SELECT {} FROM deliveries WHERE number = copies.last_delivery)"
_OF_COPY = "respondent_id = copies.respondent_id AND destination_id = copies.destination_id"
_CONFIRMED = "(SELECT {} FROM deliveries WHERE number = copies.confirmed_delivery)"


def upgrade() -> None:
    op.execute("ALTER TABLE copies RENAME COLUMN revision TO queued_revision")
    for table, name, kind, default in (
        ("copies", "confirmed_delivery", sa.BigInteger, "0"),
        ("copies", "confirmed_revision", sa.Integer, None),
        ("copies", "confirmed_deleted", sa.Boolean, "false"),
        ("copies", "generation", sa.Integer, "0"),
        ("copies", "ever_sent", sa.Boolean, "false"),
        ("copies", "claimed_revision", sa.Integer, None),
        ("copies", "unanswered_revision", sa.Integer, None),
        ("copies", "state", sa.Text, "'absent'"),
        ("copies", "awaiting", sa.Boolean, "false"),
        ("destinations", "generation", sa.Integer, "0"),
        ("destinations", "review_up_to", sa.BigInteger, "0"),
        ("destinations", "checked_up_to", sa.BigInteger, None),
        ("submissions", "revision_floor", sa.Integer, "0"),
        ("alerts", "failures", sa.Integer, None),
    ):
        server_default = None if default is None else sa.text(default)
        op.add_column(table, sa.Column(name, kind(), nullable=default is None, server_default=server_default))
    _confirm_what_was_queued()
    op.create_index("copies_destination_id_awaiting_state_ix", "copies", ["destination_id", "awaiting", "state"])
    # The service compares every submission again, and holds each backlog to its destination's condition.
    op.execute(
        "UPDATE destinations SET checked_up_to = 0, review_up_to = (SELECT coalesce(max(number), 0) FROM deliveries)"
    )


def _confirm_what_was_queued() -> None:
    """What was queued counts as confirmed, unless a pending, failed or discarded delivery shows otherwise."""
    op.execute(
        f"""UPDATE copies SET
            ever_sent = true,
            confirmed_delivery = (
                SELECT coalesce(max(number), 0) FROM deliveries WHERE {_OF_COPY} AND state = 'delivered'
            ),
            unanswered_revision = (
                SELECT max(revision) FROM deliveries JOIN attempts ON delivery_number = number
                WHERE {_OF_COPY} AND (status IS NULL OR status IN (502, 504))
            )"""
    )
    op.execute(
        f"""UPDATE copies SET
            confirmed_revision = {_CONFIRMED.format("revision")},
            confirmed_deleted = {_CONFIRMED.format("event")} = 'deleted'
        WHERE confirmed_delivery > 0 AND NOT EXISTS (
            SELECT 1 FROM deliveries AS later WHERE {_OF_COPY} AND number > copies.confirmed_delivery
                AND (later.event = 'deleted') <> ({_CONFIRMED.format("event")} = 'deleted')
        )"""
    )
    # Where the last delivery is too old to be kept, nothing shows that it did not arrive.
    op.execute(
        f"""UPDATE copies SET
            confirmed_delivery = last_delivery,
            confirmed_revision = coalesce(
                queued_revision, (SELECT revision FROM submissions WHERE respondent_id = copies.respondent_id)
            ),
            confirmed_deleted = queued_revision IS NULL
        WHERE last_delivery IS NOT NULL AND {_LAST.format("state")} IS NULL"""
    )
