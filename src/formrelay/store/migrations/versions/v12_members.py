"""Format version 12: an owner is an account with members, and it is recorded who did what."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "12"
down_revision = "11"

_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _make_each_owner_an_admin()
    _move_sign_ins_to_members()
    op.add_column("tokens", sa.Column("member_id", sa.BigInteger))
    op.add_column("tokens", sa.Column("last_four", sa.Text))
    op.add_column("tokens", sa.Column("last_used_at", sa.BigInteger))
    op.add_column("tokens", _flag("revoked"))
    op.execute("UPDATE tokens SET member_id = (SELECT id FROM members WHERE members.owner_id = tokens.owner_id)")
    for name in ("member_id", "token_id"):
        op.add_column("revisions", sa.Column(name, sa.BigInteger))
    _create_for_owners(
        "activity",
        sa.Column("member", sa.Text),
        sa.Column("token_id", sa.BigInteger),
        sa.Column("token_name", sa.Text),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("action", "kind", "subject_id", "subject", "detail")),
    )
    op.create_index("activity_owner_id_id_ix", "activity", ["owner_id", "id"])


def _make_each_owner_an_admin() -> None:
    _create_for_owners(
        "members",
        sa.Column("email", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("password_hash", sa.Text),
        sa.Column("alerts", sa.Boolean),
        _flag("removed"),
    )
    op.create_index("members_owner_id_ix", "members", ["owner_id"])
    live = sa.text("NOT removed")
    op.create_index(
        "members_email_ix", "members", ["email", "owner_id"], unique=True, sqlite_where=live, postgresql_where=live
    )
    op.execute(
        "INSERT INTO members (owner_id, created_at, email, role, password_hash) "
        "SELECT id, created_at, email, 'admin', password_hash FROM owners ORDER BY id"
    )
    op.execute("ALTER TABLE owners DROP COLUMN password_hash")


def _move_sign_ins_to_members() -> None:
    """The table is made anew, since SQLite cannot change a foreign key."""
    op.execute(
        "CREATE TABLE old_sign_ins AS SELECT digest, members.id AS member_id, kind, expires_at "
        "FROM sign_ins JOIN members USING (owner_id)"
    )
    op.drop_table("sign_ins")
    op.create_table(
        "sign_ins",
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("member_id", _NUMBER, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["member_id"], ["members.id"], name="sign_ins_member_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("digest", name="sign_ins_pk"),
    )
    op.create_index("sign_ins_member_id_ix", "sign_ins", ["member_id"])
    op.execute("INSERT INTO sign_ins SELECT * FROM old_sign_ins")
    op.drop_table("old_sign_ins")


def _create_for_owners(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("owner_id", _NUMBER, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        *columns,
        sa.ForeignKeyConstraint(["owner_id"], ["owners.id"], name=f"{name}_owner_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=f"{name}_pk"),
        sqlite_autoincrement=True,
    )


def _flag(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.text("false"))
