"""Sources. A change reads one and puts it back whole, which is safe because an owner's changes take turns."""

from typing import Any, Literal

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, delete, exists, func, or_, select

from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, by, inserting, updating
from formrelay.store.schema import forms, nodes, sources

SourceState = Literal["idle", "pulling", "failing", "paused"]


class SourceSettings(Struct, frozen=True):
    """It is stored as JSON, so renaming a field needs a migration. So are the three structs below."""

    type: str
    url: str
    every: int | None = 60  # seconds
    files: bool = True
    delete: bool = False
    language: str | None = None
    paused: bool = False


class Problem(Struct, frozen=True):
    place: str
    detail: str
    refused: bool = True  # else it was taken, but not whole


class RoundCounts(Struct):
    number: int
    full: bool
    started_at: int
    finished_at: int | None = None
    total: int | None = None  # the records that the tool says it will list
    new: int = 0
    changed: int = 0
    known: int = 0
    refused: int = 0
    deleted: int = 0
    deleted_ids: list[str] = []  # the first few
    complete: bool = True  # whether the listing can be trusted to hold all that was asked for
    sees_all: bool = True  # whether the account is shown every record
    error: str | None = None


class SourceStatus(Struct, frozen=True):
    round: int = 0  # of the round that may write. Raising it stops one that is under way, on any node
    asked_round: int | None = None  # the first round that can answer a request for a full one
    delete_asked: bool = False  # by that request, for its round only
    full_due_at: int = 0
    cursor: str | None = None
    form_stamp: str | None = None  # of the form that was last published whole
    form_problems: tuple[Problem, ...] = ()
    current_round: RoundCounts | None = None
    last_round: RoundCounts | None = None
    last_full_round: RoundCounts | None = None
    last_success_at: int | None = None
    failing_since: int | None = None
    cause: str | None = None  # of this failure. None while it is only one record's, and has raised no alert
    alerted: bool = False  # about this failure
    refusal_alerted: bool = False  # about refused credentials, during it


class Source(Struct, frozen=True):
    id: int
    owner_id: int
    form_id: int
    form_key: str
    form_name: str
    created_at: int
    due_at: int | None
    leased_to: str | None
    auth: bytes  # JSON, encrypted
    settings: SourceSettings
    status: SourceStatus

    @property
    def state(self) -> SourceState:
        if self.settings.paused:
            return "paused"
        if self.status.cause is not None:
            return "failing"
        return "pulling" if self.status.current_round or self.status.asked_round else "idle"

    @property
    def needs_attention(self) -> bool:
        rounds = self.status.last_round, self.status.last_full_round
        has_refused = any(each and each.refused for each in (*rounds, *self.status.form_problems))
        return not self.settings.paused and (self.state == "failing" or has_refused)

    @property
    def last_error(self) -> str | None:
        return self.status.cause


def _source(*row: Any) -> Source:
    *plain, settings, status = row
    decoded = msgspec.json.decode(settings, type=SourceSettings), msgspec.json.decode(status, type=SourceStatus)
    return Source(*plain, *decoded)  # type: ignore[call-arg]


_SOURCES = select(
    sources.c.id,
    forms.c.owner_id,
    sources.c.form_id,
    *forms.c["key", "name"],
    *sources.c["created_at", "due_at", "leased_to", "auth", "settings", "status"],
).join_from(sources, forms)
_THIS = by(sources, "id")
# A lease is void once its node has left `nodes`. On SQLite that is always so, and one process has the database.
_IS_FREE = or_(sources.c.leased_to == bindparam("lease"), ~exists().where(nodes.c.lease == sources.c.leased_to))
_DUE = _SOURCES.where(sources.c.due_at <= bindparam("now"), _IS_FREE)
_ADD = Statement(
    inserting(sources, "form_id", "created_at", "due_at", "auth", "settings", "status").returning(sources.c.id)
)
_GET = Statement(_SOURCES.where(*_THIS))
_OF_FORM = Statement(_SOURCES.where(*by(sources, "form_id")))
_OF_OWNER = Statement(_SOURCES.where(*by(forms, "owner_id")).order_by(sources.c.id))
_EVERY = Statement(_SOURCES.order_by(sources.c.id))
_ALL_DUE = Statement(_DUE.order_by(sources.c.due_at))
_ONE_DUE = Statement(_DUE.where(*_THIS))
_NEXT_DUE_AT = Statement(select(func.min(sources.c.due_at)).where(sources.c.due_at > bindparam("now")))
_PUT = Statement(updating(sources, "due_at", "leased_to", "auth", "settings", "status").where(*_THIS))
_REMOVE = Statement(delete(sources).where(*_THIS))


def add(tx: Transaction, form_id: int, settings: SourceSettings, auth: bytes, status: SourceStatus, now: int) -> int:
    encoded = {"settings": msgspec.json.encode(settings), "status": msgspec.json.encode(status)}
    due_at = None if settings.paused else now
    return int(tx.value(_ADD, form_id=form_id, created_at=now, due_at=due_at, auth=auth, **encoded))


def get(tx: Transaction, source_id: int) -> Source | None:
    return tx.row(_source, _GET, id=source_id)


def of_form(tx: Transaction, form_id: int) -> Source | None:
    return tx.row(_source, _OF_FORM, form_id=form_id)


def of_owner(tx: Transaction, owner_id: int) -> list[Source]:
    return tx.rows(_source, _OF_OWNER, owner_id=owner_id)


def of_everyone(tx: Transaction) -> list[Source]:
    return tx.rows(_source, _EVERY)


def page(tx: Transaction, owner_id: int, form_id: int | None, paging: Paging) -> Page[Source]:
    query = _SOURCES.where(forms.c.owner_id == owner_id)
    return read_page(tx, _source, query.where(forms.c.id == form_id) if form_id else query, sources.c.id, paging)


def due(tx: Transaction, now: int, lease: str) -> list[Source]:
    """The sources that need a round, and that no other node is pulling."""
    return tx.rows(_source, _ALL_DUE, now=now, lease=lease)


def if_due(tx: Transaction, source_id: int, now: int, lease: str) -> Source | None:
    return tx.row(_source, _ONE_DUE, id=source_id, now=now, lease=lease)


def next_due_at(tx: Transaction, now: int) -> int | None:
    moment: int | None = tx.value(_NEXT_DUE_AT, now=now)
    return moment


def put(tx: Transaction, source: Source) -> Source:
    encoded = {"settings": msgspec.json.encode(source.settings), "status": msgspec.json.encode(source.status)}
    tx.run(_PUT, id=source.id, due_at=source.due_at, leased_to=source.leased_to, auth=source.auth, **encoded)
    return source


def remove(tx: Transaction, source_id: int) -> None:
    tx.run(_REMOVE, id=source_id)
    tx.effects.erased = True
