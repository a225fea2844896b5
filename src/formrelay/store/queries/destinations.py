"""Queries on destinations, whose settings and condition are stored as JSON, and whose secrets are encrypted."""

import secrets
from functools import lru_cache

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, func, select, update

from formrelay.base.keys import Keys
from formrelay.destinations.interface import AnyType
from formrelay.destinations.registry import decode_settings, type_of
from formrelay.destinations.settings import Secrets, Settings
from formrelay.forms.conditions import Condition
from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting, updating
from formrelay.store.schema import destinations, forms

_read_condition = lru_cache(4096)(msgspec.json.Decoder(Condition).decode)


class Destination(Struct, frozen=True):
    id: int
    owner_id: int
    form_id: int
    queue_id: int
    link_salt: str
    created_at: int
    leaving_queue_id: int | None
    rate_limited_until: int
    settings: Settings
    condition: Condition
    secrets: bytes  # encrypted

    @property
    def type(self) -> AnyType:
        return type_of(self.settings)

    def open_secrets(self, keys: Keys) -> Secrets:
        opened: Secrets = msgspec.json.decode(keys.decrypt(self.secrets), type=self.type.secrets_struct)
        return opened


def _destination(
    destination_id: int,
    owner_id: int,
    form_id: int,
    queue_id: int,
    link_salt: str,
    created_at: int,
    leaving_queue_id: int | None,
    rate_limited_until: int,
    settings: bytes,
    condition: bytes,
    sealed: bytes,
) -> Destination:
    plain = (destination_id, owner_id, form_id, queue_id, link_salt, created_at, leaving_queue_id, rate_limited_until)
    return Destination(*plain, decode_settings(settings), _read_condition(condition), sealed)


_LIVE = (
    select(*columns_of(Destination, destinations, forms)).join_from(destinations, forms).where(~destinations.c.deleted)
)
_THIS = by(destinations, "id")
_ADD = Statement(
    inserting(
        destinations, "form_id", "queue_id", "settings", "condition", "secrets", "link_salt", "created_at"
    ).returning(destinations.c.id)
)
_GET = Statement(_LIVE.where(*_THIS))
_OF_FORM = Statement(_LIVE.where(*by(destinations, "form_id")).order_by(destinations.c.id))
_CHANGE = Statement(updating(destinations, "settings", "condition").values(rate_limited_until=0).where(*_THIS))
_SET_SECRETS = Statement(updating(destinations, "secrets").where(*_THIS))
_SET_SALT = Statement(updating(destinations, "link_salt").where(*_THIS))
_LIMIT_RATE = Statement(updating(destinations, "rate_limited_until").where(*_THIS))
_MOVE = Statement(
    update(destinations)
    .values(
        queue_id=bindparam("queue_id"),
        # After two quick moves, an attempt can still only be under way in the first queue.
        leaving_queue_id=func.coalesce(destinations.c.leaving_queue_id, destinations.c.queue_id),
    )
    .where(*_THIS)
)
_LEAVING = Statement(select(destinations.c.queue_id).where(destinations.c.leaving_queue_id == bindparam("left")))
_LEFT = Statement(
    update(destinations).values(leaving_queue_id=None).where(destinations.c.leaving_queue_id == bindparam("left"))
)
_REMOVE = Statement(update(destinations).values(deleted=True, secrets=b"", settings=b"", condition=b"").where(*_THIS))


def seal(secret: Secrets, keys: Keys) -> bytes:
    return keys.encrypt(msgspec.json.encode(secret))


def add(
    tx: Transaction,
    form_id: int,
    queue_id: int,
    settings: Settings,
    condition: Condition,
    sealed: bytes,
    now: int,
) -> int:
    destination_id: int = tx.value(
        _ADD,
        form_id=form_id,
        queue_id=queue_id,
        settings=msgspec.json.encode(settings),
        condition=msgspec.json.encode(condition),
        secrets=sealed,
        link_salt=secrets.token_hex(8),
        created_at=now,
    )
    return destination_id


def get(tx: Transaction, destination_id: int) -> Destination | None:
    return tx.row(_destination, _GET, id=destination_id)


def of_form(tx: Transaction, form_id: int) -> list[Destination]:
    return tx.rows(_destination, _OF_FORM, form_id=form_id)


def page(
    tx: Transaction, owner_id: int, form_id: int | None, queue_id: int | None, paging: Paging
) -> Page[Destination]:
    query = _LIVE.where(forms.c.owner_id == owner_id)
    if form_id is not None:
        query = query.where(forms.c.id == form_id)
    if queue_id is not None:
        query = query.where(destinations.c.queue_id == queue_id)
    return read_page(tx, _destination, query, destinations.c.id, paging)


def change(tx: Transaction, destination_id: int, settings: Settings, condition: Condition) -> None:
    tx.run(_CHANGE, id=destination_id, settings=msgspec.json.encode(settings), condition=msgspec.json.encode(condition))


def set_secrets(tx: Transaction, destination_id: int, sealed: bytes) -> None:
    tx.run(_SET_SECRETS, id=destination_id, secrets=sealed)


def revoke_links(tx: Transaction, destination_id: int) -> None:
    tx.run(_SET_SALT, id=destination_id, link_salt=secrets.token_hex(8))


def limit_rate(tx: Transaction, destination_id: int, until: int) -> None:
    tx.run(_LIMIT_RATE, id=destination_id, rate_limited_until=until)


def move(tx: Transaction, destination_id: int, queue_id: int) -> None:
    tx.run(_MOVE, id=destination_id, queue_id=queue_id)


def queues_waiting_for(tx: Transaction, queue_id: int) -> list[int]:
    """The new queues of the destinations that are leaving this one."""
    return tx.values(_LEAVING, left=queue_id)


def finish_leaving(tx: Transaction, queue_id: int) -> None:
    tx.run(_LEFT, left=queue_id)


def remove(tx: Transaction, destination_id: int) -> None:
    tx.run(_REMOVE, id=destination_id)
