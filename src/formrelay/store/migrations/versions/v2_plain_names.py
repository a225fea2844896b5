"""Format version 2: each column name means one thing, and a destination's settings are flat."""

import json
from typing import Any

import sqlalchemy as sa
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
_PAYLOAD_DEFAULTS = {"format": "json", "data": "compact", "version": "latest", "rbr_link": False, "only": None}
_FTP_DEFAULTS = {"attach_files": False, "rename": True}


def upgrade() -> None:
    _rename_columns()
    destinations = sa.table(
        "destinations", sa.column("id"), sa.column("settings", sa.LargeBinary), sa.column("deleted", sa.Boolean)
    )
    live = sa.select(destinations.c.id, destinations.c.settings).where(~destinations.c.deleted)
    for destination_id, settings in op.get_bind().execute(live).all():
        flat = json.dumps(_flattened(json.loads(settings))).encode()
        op.execute(destinations.update().values(settings=flat).where(destinations.c.id == destination_id))


def _flattened(settings: dict[str, Any]) -> dict[str, Any]:
    """Version 1 gave every destination the settings of all three types. Those of other types move to `unused`."""
    settings |= settings.pop("payload")
    foreign: dict[str, Any] = {} if settings["url"].lower().startswith("ftp") else dict(_FTP_DEFAULTS)
    if settings["kind"] == "trigger":
        foreign |= _PAYLOAD_DEFAULTS
    unused = {name: value for name, default in foreign.items() if (value := settings.pop(name)) != default}
    return settings | {"unused": unused}


def _rename_columns() -> None:
    for table, old, new in _RENAMED:
        op.execute(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
    for table in ("files", "deliveries"):
        op.drop_index(f"{table}_submission_id_ix", table)
        op.create_index(f"{table}_respondent_id_ix", table, ["respondent_id"])
    op.drop_index("submissions_form_id_id_ix", "submissions")
    op.create_index("submissions_form_id_respondent_id_ix", "submissions", ["form_id", "respondent_id"])
