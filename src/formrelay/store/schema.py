"""The tables. Times are milliseconds since 1970. Text that may be too long to index is found by its digest."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)
from sqlalchemy.schema import SchemaItem
from sqlalchemy.types import TypeEngine

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
        "uq": "%(table_name)s_%(column_0_N_name)s_uq",
        "ix": "%(table_name)s_%(column_0_N_name)s_ix",
    }
)

# SQLite counts rows only in a column whose type is spelled INTEGER.
_Number = BigInteger().with_variant(Integer(), "sqlite")
_Type = TypeEngine[Any] | type[TypeEngine[Any]]


def _numbered(name: str, *items: SchemaItem, key: str = "id") -> Table:
    """A table whose numbers are never reused."""
    return Table(name, metadata, Column(key, _Number, primary_key=True), *items, sqlite_autoincrement=True)


def _required(name: str, kind: _Type, default: str | None = None, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=None if default is None else text(default), **options)


def _part_of(name: str, target: str, **options: Any) -> Column[Any]:
    return Column(name, _Number, ForeignKey(target, ondelete="CASCADE"), **{"nullable": False, **options})


def _partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    """The migrations give PostgreSQL the same condition. Naming it here would load that dialect, for 2 MiB."""
    return Index(name, *columns, unique=unique, sqlite_where=text(where))


installation = Table("installation", metadata, Column("name", Text, primary_key=True), _required("value", Text))

# The processes that deliver, where several share the database.
nodes = Table(
    "nodes",
    metadata,
    Column("lease", Text, primary_key=True),
    _required("process", Text),
    _required("renewed_at", BigInteger),  # by the database's clock
)

# The accounts. Each is named by the address of its first admin.
owners = _numbered(
    "owners",
    _required("email", Text, unique=True),
    _required("created_at", BigInteger),
    _required("settings_version", BigInteger, "0"),  # `engine.kept_settings` explains it
)

members = _numbered(
    "members",
    _part_of("owner_id", "owners.id", index=True),
    _required("created_at", BigInteger),
    _required("email", Text),
    _required("role", Text),
    Column("password_hash", Text),
    Column("alerts", Boolean),  # whether alerts are emailed to the member; null for the role's default
    _required("removed", Boolean, "false"),  # the row stays for its revisions' sake
    _partial_index("members_email_ix", "email", "owner_id", where="NOT removed", unique=True),
)

# Who did what. `queries.activity_log.Entry` explains the columns.
activity = _numbered(
    "activity",
    _part_of("owner_id", "owners.id"),
    _required("created_at", BigInteger),
    Column("member", Text),
    Column("token_id", BigInteger),
    Column("token_name", Text),
    *(_required(name, Text) for name in ("action", "kind", "subject_id", "subject", "detail")),
    Index(None, "owner_id", "id"),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    _part_of("member_id", "members.id", index=True),
    _required("kind", Text),  # `queries.sign_ins.Kind` explains them
    _required("expires_at", BigInteger),
    Column("made_by", BigInteger),  # of a link, the member who made it. Null if the operator did
)

# What each owner's destinations have emailed in the last hour.
sent_emails = _numbered(
    "sent_emails",
    _part_of("owner_id", "owners.id"),
    _required("sent_at", BigInteger),
    Index(None, "owner_id", "sent_at"),
)

# What was done in the console. `app.actions.Action` explains the columns. Backups leave it out.
actions = _numbered(
    "actions",
    _required("id", Text, unique=True),
    _part_of("owner_id", "owners.id"),
    _required("page", LargeBinary),
    _required("address", Text),
    _required("content", Text),
    _required("created_at", BigInteger),
    _required("ended", Boolean, "false"),
    _required("met_erasure", Boolean, "false"),  # a page that it has yet to store may show what was erased
    Column("outcome", LargeBinary),  # JSON, encrypted; erased after a few minutes, and with any submission
    Index(None, "owner_id", "page"),
    Index(None, "owner_id", "address", "number"),
    key="number",
)

tokens = _numbered(
    "tokens",
    _part_of("owner_id", "owners.id", index=True),
    _part_of("form_id", "forms.id", nullable=True, index=True),
    _required("name", Text),
    _required("scope", Text),
    _required("digest", LargeBinary, unique=True),
    _required("created_at", BigInteger),
    Column("member_id", BigInteger),  # who made it, or made the token that did
    Column("last_four", Text),  # null for a token from before these were kept, until its next use
    Column("last_used_at", BigInteger),
    _required("revoked", Boolean, "false"),  # the row stays for its submissions' sake
)

forms = _numbered(
    "forms",
    _part_of("owner_id", "owners.id"),
    _required("key", Text),
    _required("key_digest", LargeBinary),
    _required("name", Text),
    _required("version", Integer),  # the newest; 0 once the form is removed, while its versions are being deleted
    _required("created_at", BigInteger),
    Column("expect_every", BigInteger),  # seconds without a submission, after which the owner is told
    Column("expected_since", BigInteger),  # when that was set
    Column("silence_alerted_since", BigInteger),  # the start of the silence that the owner was last told of
    UniqueConstraint("owner_id", "key_digest"),
)

form_versions = Table(
    "form_versions",
    metadata,
    _part_of("form_id", "forms.id", primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("source_version", Text),
    _required("created_at", BigInteger),
    Column("xform_md5", Text),
    _required("media", LargeBinary),  # JSON: a list of files, each with its MD5
    _required("issued_numbers", LargeBinary),  # JSON: the numbers issued up to this version
    _required("definition", LargeBinary),  # JSON
    Column("xform", LargeBinary),
    Column("file_name", Text),
    Column("file", LargeBinary),  # as it was uploaded; null if the version was stored without it
    Column("served_version", Text),  # the version string in `xform`, which may be empty
    Column("phone_problems", LargeBinary),  # JSON: a list of texts
    Column("missing_media", LargeBinary),  # JSON: a list of names
)

models = _numbered(
    "models",
    _part_of("owner_id", "owners.id"),
    _required("key", Text),
    _required("key_digest", LargeBinary),
    _required("columns", LargeBinary),  # JSON
    _required("rows", Integer),
    _required("load_id", BigInteger),
    _required("loaded_at", BigInteger),
    Column("id_column", Text),  # this and the pattern are used again when the rows are replaced
    Column("name_pattern", Text),
    UniqueConstraint("owner_id", "key_digest"),
)

# A large model is written in many transactions under a load of its own, and takes effect by one change of
# models.load_id. A load that no model names is under way, or is left over and will be removed.
model_loads = _numbered("model_loads", _part_of("owner_id", "owners.id"), _required("started_at", BigInteger))

model_objects = Table(
    "model_objects",
    metadata,
    _part_of("load_id", "model_loads.id", primary_key=True),
    Column("id_digest", LargeBinary, primary_key=True),
    _required("object", LargeBinary),  # JSON
)

submissions = _numbered(
    "submissions",
    _required("submission_id", Text),
    _part_of("form_id", "forms.id"),
    Column("key", Text),
    _required("revision", Integer),  # the newest
    _required("submitted_at", BigInteger),
    Column("submitted_by", Text),
    Column("token_id", BigInteger),  # the token that it came through; outlives that token
    Column("instance_id", Text),  # a field tool's newest id for it
    Column("enqueue_at", BigInteger),  # set while more pieces are awaited and no delivery carries the newest revision
    _required("deleted", Boolean, "false"),
    _required("revision_floor", Integer, "0"),  # after a restore, the lowest number for its next revision
    Column("received_at", BigInteger),  # known at least for the newest of each form and of each token
    Index(None, "form_id", "respondent_id"),
    _partial_index("submissions_token_ix", "token_id", "respondent_id", where="token_id IS NOT NULL"),
    Index("submissions_by_time_ix", "form_id", "submitted_at", "respondent_id", "deleted"),
    _partial_index("submissions_awaiting_ix", "enqueue_at", where="enqueue_at IS NOT NULL"),
    UniqueConstraint("submission_id", name="submissions_guid_uq"),  # SQLite cannot rename a constraint
    key="respondent_id",
)

# Every key and instance id that a form has taken. They outlive a deletion, so that nothing brings a submission back.
submission_keys = Table(
    "submission_keys",
    metadata,
    _part_of("form_id", "forms.id", primary_key=True),
    Column("key_digest", LargeBinary, primary_key=True),
    _required("respondent_id", BigInteger),
    _required("fingerprint", LargeBinary),  # of the content that the key first came with
    sqlite_with_rowid=False,
)

revisions = Table(
    "revisions",
    metadata,
    _part_of("respondent_id", "submissions.respondent_id", primary_key=True),
    Column("number", Integer, primary_key=True),
    _required("form_version", Integer),
    _required("completed", Boolean),
    _required("created_at", BigInteger),
    Column("modified_by", Text),
    Column("comment", Text),
    Column("answers", LargeBinary),  # JSON; null once erased
    Column("original_type", Text),
    Column("original_file", Text),  # a large original is a file
    Column("original", LargeBinary),
    Column("member_id", BigInteger),  # who made it in the console, or
    Column("token_id", BigInteger),  # the token that made it, or
    Column("source_id", BigInteger),  # the source that pulled it. With none of these, the server made it
)

# What the field last said of a submission. Only Kobo records and those that the field has changed have a row.
field_states = Table(
    "field_states",
    metadata,
    _part_of("respondent_id", "submissions.respondent_id", primary_key=True),
    Column("state", LargeBinary),  # JSON
    Column("digest", Text),  # of its newest Kobo record
    Column("merged_into", BigInteger),  # the submission that took its place. It then has no state
)

# `queries.sources` explains the JSON.
sources = _numbered(
    "sources",
    _part_of("form_id", "forms.id", unique=True),
    _required("created_at", BigInteger),
    Column("due_at", BigInteger),  # of its next round, or of the one that is under way
    Column("leased_to", Text),  # the lease under which a node pulls it; void once that has left `nodes`
    _required("auth", LargeBinary),  # JSON, encrypted
    _required("settings", LargeBinary),  # JSON
    _required("status", LargeBinary),  # JSON
)

# Which submissions belong to a source. `queries.origins.Origin` explains the columns.
origins = _numbered(
    "origins",
    _part_of("source_id", "sources.id"),
    _required("key_hash", BigInteger),
    _required("key", Text),
    _required("seen_round", BigInteger),
    Column("respondent_id", BigInteger),
    _required("state", Text),
    _required("stamp", Text),
    Column("files_stamp", Text),
    _required("tries", Integer),
    Column("problem", Text),
    _required("refused", Boolean),
    Index(None, "source_id", "key_hash"),
    _partial_index("origins_gone_ix", "source_id", "id", where="state = 'gone'"),
    _partial_index("origins_problems_ix", "source_id", "id", where="problem IS NOT NULL"),
)

# A stored file with no row here is an orphan.
files = Table(
    "files",
    metadata,
    Column("id", Text, primary_key=True),
    _part_of("form_id", "forms.id", index=True),
    _part_of("respondent_id", "submissions.respondent_id", nullable=True, index=True),  # null for a form's media
    Column("unnamed", LargeBinary),  # JSON: name, type and size, of a file that came with a record but is no answer
)

queues = _numbered(
    "queues",
    _part_of("owner_id", "owners.id"),
    _required("url", Text),
    _required("url_digest", LargeBinary),
    _required("paused", Boolean, "false"),
    Column("due_at", BigInteger),  # when a runner must next look; null only if there is nothing that it could do
    Column("failing_since", BigInteger),
    _required("stalled", Boolean, "false"),
    Column("failures_alerted_at", BigInteger),
    _required("unalerted_failures", Integer, "0"),
    _required("one_at_a_time", Boolean, "false"),  # from a failure that is to be retried until a success
    Column("leased_to", Text),  # the lease under which a node runs it; void once that has left `nodes`
    UniqueConstraint("owner_id", "url_digest"),
    _partial_index("queues_due_ix", "due_at", where="due_at IS NOT NULL"),
)

destinations = _numbered(
    "destinations",
    _part_of("form_id", "forms.id", index=True),
    _part_of("queue_id", "queues.id", index=True),
    _required("settings", LargeBinary),  # JSON
    _required("condition", LargeBinary),  # JSON
    _required("secrets", LargeBinary),  # JSON, encrypted
    _required("link_salt", Text),
    _required("created_at", BigInteger),
    Column("leaving_queue_id", BigInteger),  # its old queue, until that is known to have no attempt under way
    _required("rate_limited_until", BigInteger, "0"),  # its rate allows no attempt before this
    _required("deleted", Boolean, "false"),  # the row stays for its deliveries' sake
    _required("generation", Integer, "0"),  # counts the changes of URL or payload, which end all confirmations
    _required("review_up_to", BigInteger, "0"),  # deliveries up to this number were queued under earlier settings
    Column("checked_up_to", BigInteger),  # the last RespondentID compared with its newest settings; null once all are
    Column("held_from_version", Integer),  # it gets nothing of this form version or later ones, until it is released
    Column("released_up_to", BigInteger),  # while it is being released, the last RespondentID that has been
    _partial_index("destinations_leaving_ix", "leaving_queue_id", where="leaving_queue_id IS NOT NULL"),
    _partial_index("destinations_unchecked_ix", "checked_up_to", where="checked_up_to IS NOT NULL"),
    _partial_index("destinations_released_ix", "released_up_to", where="released_up_to IS NOT NULL"),
)

# What is known of each receiver's copy of each submission. `destinations.copies.Copy` explains the columns.
copies = Table(
    "copies",
    metadata,
    _part_of("respondent_id", "submissions.respondent_id", primary_key=True),
    Column("destination_id", BigInteger, primary_key=True),
    Column("queued_revision", Integer),
    _required("first_revision", Integer),
    Column("last_delivery", BigInteger),
    _required("confirmed_delivery", BigInteger, "0"),
    Column("confirmed_revision", Integer),
    _required("confirmed_deleted", Boolean, "false"),
    _required("generation", Integer, "0"),
    _required("ever_sent", Boolean, "false"),
    Column("claimed_revision", Integer),
    Column("unanswered_revision", Integer),
    _required("state", Text, "'absent'"),
    _required("awaiting", Boolean, "false"),
    Index(None, "destination_id", "awaiting", "state"),
    sqlite_with_rowid=False,
)

# What a type of destination keeps between attempts. `destinations.memory` explains it.
notes = Table(
    "notes",
    metadata,
    _part_of("destination_id", "destinations.id", primary_key=True),
    Column("subject", LargeBinary, primary_key=True),  # a keyed hash
    _required("content", LargeBinary),  # encrypted
    _required("in_doubt", Boolean, "false"),
)

deliveries = _numbered(
    "deliveries",
    _required("id", Text, unique=True),  # the webhook-id
    _required("queue_id", BigInteger),
    _required("position", BigInteger),
    _required("destination_id", BigInteger),
    _part_of("respondent_id", "submissions.respondent_id", index=True),
    _required("revision", Integer),
    _required("event", Text),
    _required("state", Text),
    _required("created_at", BigInteger),
    Column("finished_at", BigInteger),
    _required("tries", Integer, "0"),  # this and the next three are its schedule, which a replay starts again
    _required("server_errors", Integer, "0"),
    Column("next_attempt_at", BigInteger),
    _required("held", Boolean, "false"),
    Index(None, "destination_id", "number"),
    _partial_index("deliveries_pending_ix", "queue_id", "position", where="state = 'pending'", unique=True),
    _partial_index("deliveries_failed_ix", "queue_id", "number", where="state = 'failed'"),
    _partial_index("deliveries_finished_ix", "finished_at", where="finished_at IS NOT NULL"),
    key="number",
)

attempts = _numbered(
    "attempts",
    _part_of("delivery_number", "deliveries.number", index=True),
    _required("started_at", BigInteger),
    _required("finished_at", BigInteger),
    Column("status", Integer),
    Column("error", Text),
    Column("response", Text),
)

alerts = _numbered(
    "alerts",
    _part_of("owner_id", "owners.id", index=True),
    _required("kind", Text),
    _required("text", Text),  # holds no reply: those are read from the attempts, where they can be erased
    _required("attempt_ids", LargeBinary),  # JSON
    _required("created_at", BigInteger),
    Column("emailed_at", BigInteger),
    Column("email_at", BigInteger),  # when its email is next tried; null once sent
    Column("failures", Integer),  # how many deliveries it is about, if more may still join it
    Column("queue_id", BigInteger),  # it is about a queue, or else about a form, with the next two columns
    Column("form_id", BigInteger),
    Column("subject", Text),
    Column("path", Text),  # of the console's page for it
    _partial_index("alerts_unsent_ix", "email_at", where="email_at IS NOT NULL"),
)
