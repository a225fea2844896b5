"""Format version 1."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "installation",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("installation_pk")),
    )
    op.create_table(
        "nodes",
        sa.Column("lease", sa.Text(), nullable=False),
        sa.Column("process", sa.Text(), nullable=False),
        sa.Column("renewed_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("lease", name=op.f("nodes_pk")),
    )
    op.create_table(
        "owners",
        sa.Column("id", NUMBER, nullable=False),
        sa.Column("email", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("owners_pk")),
        sa.UniqueConstraint("email", name=op.f("owners_email_uq")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "alerts",
        sa.Column("id", NUMBER, nullable=False),
        sa.Column("owner_id", NUMBER, nullable=False),
        sa.Column("queue_id", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("attempt_ids", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("emailed_at", sa.BigInteger(), nullable=True),
        sa.Column("email_at", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["owner_id"], ["owners.id"], name=op.f("alerts_owner_id_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("alerts_pk")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("alerts_owner_id_ix"), "alerts", ["owner_id"], unique=False)
    op.create_index(
        "alerts_unsent_ix",
        "alerts",
        ["email_at"],
        unique=False,
        sqlite_where=sa.text("email_at IS NOT NULL"),
        postgresql_where=sa.text("email_at IS NOT NULL"),
    )
    op.create_table(
        "forms",
        sa.Column("id", NUMBER, nullable=False),
        sa.Column("owner_id", NUMBER, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("key_digest", sa.LargeBinary(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["owner_id"], ["owners.id"], name=op.f("forms_owner_id_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("forms_pk")),
        sa.UniqueConstraint("owner_id", "key_digest", name=op.f("forms_owner_id_key_digest_uq")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "model_loads",
        sa.Column("id", NUMBER, nullable=False),
        sa.Column("owner_id", NUMBER, nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["owner_id"], ["owners.id"], name=op.f("model_loads_owner_id_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("model_loads_pk")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "models",
        sa.Column("id", NUMBER, nullable=False),
        sa.Column("owner_id", NUMBER, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("key_digest", sa.LargeBinary(), nullable=False),
        sa.Column("columns", sa.LargeBinary(), nullable=False),
        sa.Column("rows", sa.Integer(), nullable=False),
        sa.Column("load_id", sa.BigInteger(), nullable=False),
        sa.Column("loaded_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["owner_id"], ["owners.id"], name=op.f("models_owner_id_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("models_pk")),
        sa.UniqueConstraint("owner_id", "key_digest", name=op.f("models_owner_id_key_digest_uq")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "queues",
        sa.Column("id", NUMBER, nullable=False),
        sa.Column("owner_id", NUMBER, nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("url_digest", sa.LargeBinary(), nullable=False),
        sa.Column("paused", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=True),
        sa.Column("failing_since", sa.BigInteger(), nullable=True),
        sa.Column("stalled", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("failures_alerted_at", sa.BigInteger(), nullable=True),
        sa.Column("unalerted_failures", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("leased_to", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["owner_id"], ["owners.id"], name=op.f("queues_owner_id_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("queues_pk")),
        sa.UniqueConstraint("owner_id", "url_digest", name=op.f("queues_owner_id_url_digest_uq")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "queues_due_ix",
        "queues",
        ["due_at"],
        unique=False,
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_table(
        "sign_ins",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("owner_id", NUMBER, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["owner_id"], ["owners.id"], name=op.f("sign_ins_owner_id_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("digest", name=op.f("sign_ins_pk")),
    )
    op.create_index(op.f("sign_ins_owner_id_ix"), "sign_ins", ["owner_id"], unique=False)
    op.create_table(
        "destinations",
        sa.Column("id", NUMBER, nullable=False),
        sa.Column("form_id", NUMBER, nullable=False),
        sa.Column("queue_id", NUMBER, nullable=False),
        sa.Column("settings", sa.LargeBinary(), nullable=False),
        sa.Column("condition", sa.LargeBinary(), nullable=False),
        sa.Column("secrets", sa.LargeBinary(), nullable=False),
        sa.Column("link_salt", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("leaving_queue_id", sa.BigInteger(), nullable=True),
        sa.Column("rested_at", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("deleted", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.ForeignKeyConstraint(["form_id"], ["forms.id"], name=op.f("destinations_form_id_fk"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["queue_id"], ["queues.id"], name=op.f("destinations_queue_id_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("destinations_pk")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("destinations_form_id_ix"), "destinations", ["form_id"], unique=False)
    op.create_index(
        "destinations_leaving_ix",
        "destinations",
        ["leaving_queue_id"],
        unique=False,
        sqlite_where=sa.text("leaving_queue_id IS NOT NULL"),
        postgresql_where=sa.text("leaving_queue_id IS NOT NULL"),
    )
    op.create_index(op.f("destinations_queue_id_ix"), "destinations", ["queue_id"], unique=False)
    op.create_table(
        "form_versions",
        sa.Column("form_id", NUMBER, nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("source_version", sa.Text(), nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("xform_md5", sa.Text(), nullable=True),
        sa.Column("media", sa.LargeBinary(), nullable=False),
        sa.Column("ledger", sa.LargeBinary(), nullable=False),
        sa.Column("definition", sa.LargeBinary(), nullable=False),
        sa.Column("xform", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["form_id"], ["forms.id"], name=op.f("form_versions_form_id_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("form_id", "version", name=op.f("form_versions_pk")),
    )
    op.create_table(
        "model_objects",
        sa.Column("load_id", NUMBER, nullable=False),
        sa.Column("id_digest", sa.LargeBinary(), nullable=False),
        sa.Column("object", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["load_id"], ["model_loads.id"], name=op.f("model_objects_load_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("load_id", "id_digest", name=op.f("model_objects_pk")),
    )
    op.create_table(
        "submission_keys",
        sa.Column("form_id", NUMBER, nullable=False),
        sa.Column("key_digest", sa.LargeBinary(), nullable=False),
        sa.Column("submission_id", sa.BigInteger(), nullable=False),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["form_id"], ["forms.id"], name=op.f("submission_keys_form_id_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("form_id", "key_digest", name=op.f("submission_keys_pk")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "submissions",
        sa.Column("id", NUMBER, nullable=False),
        sa.Column("guid", sa.Text(), nullable=False),
        sa.Column("form_id", NUMBER, nullable=False),
        sa.Column("key", sa.Text(), nullable=True),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("submitted_at", sa.BigInteger(), nullable=False),
        sa.Column("submitted_by", sa.Text(), nullable=True),
        sa.Column("token_id", sa.BigInteger(), nullable=True),
        sa.Column("instance_id", sa.Text(), nullable=True),
        sa.Column("announce_at", sa.BigInteger(), nullable=True),
        sa.Column("deleted", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.ForeignKeyConstraint(["form_id"], ["forms.id"], name=op.f("submissions_form_id_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("submissions_pk")),
        sa.UniqueConstraint("guid", name=op.f("submissions_guid_uq")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "submissions_awaiting_ix",
        "submissions",
        ["announce_at"],
        unique=False,
        sqlite_where=sa.text("announce_at IS NOT NULL"),
        postgresql_where=sa.text("announce_at IS NOT NULL"),
    )
    op.create_index(op.f("submissions_form_id_id_ix"), "submissions", ["form_id", "id"], unique=False)
    op.create_table(
        "tokens",
        sa.Column("id", NUMBER, nullable=False),
        sa.Column("owner_id", NUMBER, nullable=False),
        sa.Column("form_id", NUMBER, nullable=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["form_id"], ["forms.id"], name=op.f("tokens_form_id_fk"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["owner_id"], ["owners.id"], name=op.f("tokens_owner_id_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("tokens_pk")),
        sa.UniqueConstraint("digest", name=op.f("tokens_digest_uq")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("tokens_form_id_ix"), "tokens", ["form_id"], unique=False)
    op.create_index(op.f("tokens_owner_id_ix"), "tokens", ["owner_id"], unique=False)
    op.create_table(
        "copies",
        sa.Column("submission_id", NUMBER, nullable=False),
        sa.Column("destination_id", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=True),
        sa.Column("first_revision", sa.Integer(), nullable=False),
        sa.Column("last_delivery", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(
            ["submission_id"], ["submissions.id"], name=op.f("copies_submission_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("submission_id", "destination_id", name=op.f("copies_pk")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "deliveries",
        sa.Column("number", NUMBER, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("queue_id", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("destination_id", sa.BigInteger(), nullable=False),
        sa.Column("submission_id", NUMBER, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("finished_at", sa.BigInteger(), nullable=True),
        sa.Column("tries", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("server_errors", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("next_attempt_at", sa.BigInteger(), nullable=True),
        sa.Column("held", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.ForeignKeyConstraint(
            ["submission_id"], ["submissions.id"], name=op.f("deliveries_submission_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("number", name=op.f("deliveries_pk")),
        sa.UniqueConstraint("id", name=op.f("deliveries_id_uq")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("deliveries_destination_id_number_ix"), "deliveries", ["destination_id", "number"], unique=False
    )
    op.create_index(
        "deliveries_failed_ix",
        "deliveries",
        ["queue_id", "number"],
        unique=False,
        sqlite_where=sa.text("state = 'failed'"),
        postgresql_where=sa.text("state = 'failed'"),
    )
    op.create_index(
        "deliveries_finished_ix",
        "deliveries",
        ["finished_at"],
        unique=False,
        sqlite_where=sa.text("finished_at IS NOT NULL"),
        postgresql_where=sa.text("finished_at IS NOT NULL"),
    )
    op.create_index(
        "deliveries_pending_ix",
        "deliveries",
        ["queue_id", "position"],
        unique=True,
        sqlite_where=sa.text("state = 'pending'"),
        postgresql_where=sa.text("state = 'pending'"),
    )
    op.create_index(op.f("deliveries_submission_id_ix"), "deliveries", ["submission_id"], unique=False)
    op.create_table(
        "files",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("form_id", NUMBER, nullable=False),
        sa.Column("submission_id", NUMBER, nullable=True),
        sa.Column("unnamed", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["form_id"], ["forms.id"], name=op.f("files_form_id_fk"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["submission_id"], ["submissions.id"], name=op.f("files_submission_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("files_pk")),
    )
    op.create_index(op.f("files_form_id_ix"), "files", ["form_id"], unique=False)
    op.create_index(op.f("files_submission_id_ix"), "files", ["submission_id"], unique=False)
    op.create_table(
        "revisions",
        sa.Column("submission_id", NUMBER, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("form_version", sa.Integer(), nullable=False),
        sa.Column("completed", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("modified_by", sa.Text(), nullable=True),
        sa.Column("comment", sa.Text(), nullable=True),
        sa.Column("answers", sa.LargeBinary(), nullable=True),
        sa.Column("original_type", sa.Text(), nullable=True),
        sa.Column("original_file", sa.Text(), nullable=True),
        sa.Column("original", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(
            ["submission_id"], ["submissions.id"], name=op.f("revisions_submission_id_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("submission_id", "number", name=op.f("revisions_pk")),
    )
    op.create_table(
        "attempts",
        sa.Column("id", NUMBER, nullable=False),
        sa.Column("delivery_number", NUMBER, nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=False),
        sa.Column("finished_at", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.Integer(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("response", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["delivery_number"], ["deliveries.number"], name=op.f("attempts_delivery_number_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("attempts_pk")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("attempts_delivery_number_ix"), "attempts", ["delivery_number"], unique=False)
