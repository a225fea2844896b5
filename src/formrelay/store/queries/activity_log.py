"""Who did what: the entries of Activity, and the members and tokens that made revisions."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import select

from formrelay.store.engine.lists import among, as_list
from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, columns_of, inserting
from formrelay.store.schema import activity, members, revisions, submissions, tokens

Kind = Literal["form", "model", "destination", "source", "token", "member", "submission"]


class Entry(Struct, frozen=True):
    """One thing that was done. The names are those of that moment, so an entry outlives what it names."""

    owner_id: int
    created_at: int
    member: str | None  # the address of who did it, or of whose token did
    token_id: int | None
    token_name: str | None
    action: str
    kind: Kind
    subject_id: str
    subject: str
    detail: str
    id: int = 0


class TokenLabel(Struct, frozen=True):
    """What tells a token from others."""

    id: int
    name: str | None  # None if it was revoked before names were kept
    last_four: str | None
    revoked: bool


class SourceLabel(Struct, frozen=True):
    """What tells a source from others. Both are null once it has been removed."""

    id: int | None
    name: str | None


class Origin(Struct, frozen=True):
    """Who made a revision, and how its submission arrived."""

    member: str | None = None
    token: TokenLabel | None = None
    submitted_through: TokenLabel | None = None
    source: SourceLabel | None = None
    server: bool = False


_ADD = Statement(inserting(activity, *Entry.__struct_fields__[:-1]))
_MAKERS = Statement(
    select(*revisions.c["respondent_id", "number", "source_id"], members.c.email)
    .add_columns(revisions.c.token_id, submissions.c.token_id)
    .join_from(revisions, submissions)
    .outerjoin(members, members.c.id == revisions.c.member_id)
    .where(among(revisions.c.respondent_id, "respondent_ids"))
)
_LABELS = Statement(select(*columns_of(TokenLabel, tokens)).where(among(tokens.c.id, "ids")))


def add(tx: Transaction, entry: Entry) -> None:
    tx.run(_ADD, **{name: value for name, value in asdict(entry).items() if name != "id"})


def page(tx: Transaction, owner_id: int, kind: Kind | None, paging: Paging) -> Page[Entry]:
    query = select(*columns_of(Entry, activity)).where(activity.c.owner_id == owner_id)
    return read_page(tx, Entry, query.where(activity.c.kind == kind) if kind else query, activity.c.id, paging)


def origins(tx: Transaction, respondent_ids: Collection[int]) -> dict[tuple[int, int], Origin]:
    """Who made each revision of some submissions, by RespondentID and revision. A source has no name yet."""
    rows = tx.tuples(_MAKERS, respondent_ids=as_list(respondent_ids))
    token_ids = {token_id for row in rows for token_id in row[4:] if token_id is not None}
    labels = {each: TokenLabel(each, None, None, True) for each in token_ids}
    for token_id, name, last_four, revoked in tx.tuples(_LABELS, ids=as_list(token_ids)):
        labels[token_id] = TokenLabel(token_id, name, last_four, bool(revoked))
    return {
        (respondent_id, number): Origin(
            email,
            labels.get(came_through if number == 1 else made_with),
            labels.get(came_through),
            source_id and SourceLabel(source_id, None),
        )
        for respondent_id, number, source_id, email, made_with, came_through in rows
    }
