"""Queries on destinations, whose settings and condition are stored as JSON, and whose secrets are encrypted."""

import secrets
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import bindparam, func, select, update

from formrelay.base.caches import cached_by_text
from formrelay.base.keys import Keys
from formrelay.destinations.events import Event
from formrelay.destinations.interface import AnyType
from formrelay.destinations.registry import decode_settings, type_of
from formrelay.destinations.settings import Secrets, Settings
from formrelay.forms.conditions import Condition
from formrelay.store.engine.lists import among, as_list
from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting, updating
from formrelay.store.queries import notes
from formrelay.store.schema import destinations, forms


@cached_by_text
def _read_condition(stored: bytes) -> Condition:
    return msgspec.json.decode(stored, type=Condition)


class Destination(Struct, frozen=True):
    id: int
    owner_id: int
    form_id: int
    queue_id: int
    link_salt: str
    created_at: int
    leaving_queue_id: int | None
    rate_limited_until: int
    generation: int
    review_up_to: int
    checked_up_to: int | None
    held_from_version: int | None
    released_up_to: int | None
    settings: Settings
    condition: Condition
    secrets: bytes  # encrypted

    @property
    def type(self) -> AnyType:
        return type_of(self.settings)

    @property
    def events(self) -> tuple[Event, ...]:
        return self.type.events(self.settings)

    @property
    def is_notification(self) -> bool:
        return self.type.is_notification(self.settings)

    def is_held_back(self, respondent_id: int, form_version: int) -> bool:
        """Whether a submission must wait, since its version of the form drops what this destination uses."""
        is_held = self.held_from_version is not None and form_version >= self.held_from_version
        return is_held and respondent_id > (self.released_up_to or 0)

    def open_secrets(self, keys: Keys) -> Secrets:
        opened: Secrets = msgspec.json.decode(keys.decrypt(self.secrets), type=self.type.secrets_struct)
        return opened


def _destination(*row: Any) -> Destination:
    *plain, settings, condition, sealed = row
    return Destination(*plain, decode_settings(settings), _read_condition(condition), sealed)  # type: ignore[call-arg]


_LIVE = (
    select(*columns_of(Destination, destinations, forms)).join_from(destinations, forms).where(~destinations.c.deleted)
)
_THIS = by(destinations, "id")
_ADD = Statement(
    inserting(destinations, "form_id", "queue_id", "settings", "condition", "secrets", "link_salt", "created_at")
    .values(checked_up_to=0)
    .returning(destinations.c.id)
)
_GET = Statement(_LIVE.where(*_THIS))
_OF_FORM = Statement(_LIVE.where(*by(destinations, "form_id")).order_by(destinations.c.id))
_GET_ALL = Statement(_LIVE.where(among(destinations.c.id, "ids")))
_OF_FORMS = Statement(_LIVE.where(among(destinations.c.form_id, "form_ids")).order_by(destinations.c.id))
_FORM_ID = Destination.__struct_fields__.index("form_id")
_LIVE_FORMS = Statement(select(*forms.c["id", "owner_id"]).where(among(forms.c.id, "form_ids"), forms.c.version > 0))
_OF_QUEUE = Statement(_LIVE.where(*by(destinations, "queue_id")))
_CHANGE = Statement(updating(destinations, "settings", "condition").values(rate_limited_until=0).where(*_THIS))
_CHECK_AGAIN = update(destinations).values(checked_up_to=0)
_CHECK_ONE_AGAIN = Statement(_CHECK_AGAIN.values(generation=bindparam("generation")).where(*_THIS))
_CHECK_ALL_AGAIN = Statement(_CHECK_AGAIN.where(~destinations.c.deleted))
_SET_CHECKED = Statement(updating(destinations, "checked_up_to").where(*_THIS))
_UNCHECKED = Statement(_LIVE.where(destinations.c.checked_up_to.is_not(None)))
_REVIEW = Statement(
    updating(destinations, "review_up_to").where(*_THIS, destinations.c.review_up_to < bindparam("review_up_to"))
)
_SET_HOLD = Statement(updating(destinations, "held_from_version", "released_up_to").where(*_THIS))
_BEING_RELEASED = Statement(_LIVE.where(destinations.c.released_up_to.is_not(None)))
_AWAITING_CONFIRMATION = Statement(
    _LIVE.where(
        *by(forms, "owner_id"), destinations.c.held_from_version.is_not(None), destinations.c.released_up_to.is_(None)
    )
)
_SET_SECRETS = Statement(updating(destinations, "secrets").where(*_THIS))
_SET_SALT = Statement(updating(destinations, "link_salt").where(*_THIS))
_LIMIT_RATE = Statement(updating(destinations, "rate_limited_until").where(*_THIS), of_kept_columns=False)
_RATE_LIMITS = Statement(select(*destinations.c["id", "rate_limited_until"]).where(among(destinations.c.id, "ids")))
_MOVE = Statement(
    update(destinations)
    .values(
        queue_id=bindparam("queue_id"),
        # After two quick moves, an attempt can still only be under way in the first queue.
        leaving_queue_id=func.coalesce(destinations.c.leaving_queue_id, destinations.c.queue_id),
    )
    .where(*_THIS)
)
_LEFT = Statement(
    update(destinations)
    .values(leaving_queue_id=None)
    .where(destinations.c.leaving_queue_id == bindparam("left"))
    .returning(destinations.c.queue_id)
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


def get_all(tx: Transaction, ids: Collection[int]) -> dict[int, Destination]:
    """For a change of their owners."""
    found = tx.kept(_read_all, ids)
    if rated := [each.id for each in found.values() if each.settings.rate]:  # this changes with every attempt
        for destination_id, until in tx.tuples(_RATE_LIMITS, ids=as_list(rated)):
            found[destination_id] = replace(found[destination_id], rate_limited_until=until)
    return found


def _read_all(tx: Transaction, ids: list[int]) -> dict[int, tuple[Destination, int, int]]:
    found = [(_destination(*row), _size(row)) for row in tx.tuples(_GET_ALL, ids=as_list(ids))]
    return {each.id: (each, each.owner_id, size) for each, size in found}


def of_forms(tx: Transaction, form_ids: Collection[int]) -> dict[int, list[Destination]]:
    """For a change of their owners. A removed form is left out, and `rate_limited_until` may be out of date."""
    return tx.kept(_read_of_forms, form_ids)


def _read_of_forms(tx: Transaction, form_ids: list[int]) -> dict[int, tuple[list[Destination], int, int]]:
    rows: defaultdict[int, list[Any]] = defaultdict(list)
    for row in tx.tuples(_OF_FORMS, form_ids=as_list(form_ids)):
        rows[row[_FORM_ID]].append(row)
    return {
        form_id: ([_destination(*row) for row in rows[form_id]], owner_id, sum(map(_size, rows[form_id])))
        for form_id, owner_id in tx.tuples(_LIVE_FORMS, form_ids=as_list(form_ids))
    }


def _size(row: tuple[Any, ...]) -> int:
    return sum(map(len, row[-3:]))


def of_queue(tx: Transaction, queue_id: int) -> list[Destination]:
    return tx.rows(_destination, _OF_QUEUE, queue_id=queue_id)


def least_parallel(tx: Transaction, queue_id: int) -> int:
    """The lowest `parallel` in a queue that has destinations, for a change of its owner."""
    return tx.kept(_read_least_parallel, [queue_id])[queue_id]


def _read_least_parallel(tx: Transaction, queue_ids: list[int]) -> dict[int, tuple[int, int, int]]:
    sharing = {queue_id: of_queue(tx, queue_id) for queue_id in queue_ids}
    return {
        queue_id: (min(each.settings.parallel for each in found), found[0].owner_id, 0)
        for queue_id, found in sharing.items()
    }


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


def check_again(tx: Transaction, destination_id: int, generation: int) -> None:
    """Have every submission compared with the destination again."""
    tx.run(_CHECK_ONE_AGAIN, id=destination_id, generation=generation)


def check_all_again(tx: Transaction) -> None:
    tx.run(_CHECK_ALL_AGAIN)


def set_checked(tx: Transaction, destination_id: int, up_to: int | None) -> None:
    tx.run(_SET_CHECKED, id=destination_id, checked_up_to=up_to)


def unchecked(tx: Transaction) -> list[Destination]:
    return tx.rows(_destination, _UNCHECKED)


def review_backlog(tx: Transaction, destination_id: int, up_to: int) -> None:
    """Have the deliveries up to that number compared with the destination's settings before they are sent."""
    tx.run(_REVIEW, id=destination_id, review_up_to=up_to)


def set_hold(tx: Transaction, destination_id: int, from_version: int | None, released_up_to: int | None) -> None:
    tx.run(_SET_HOLD, id=destination_id, held_from_version=from_version, released_up_to=released_up_to)


def awaiting_confirmation(tx: Transaction, owner_id: int) -> list[Destination]:
    return tx.rows(_destination, _AWAITING_CONFIRMATION, owner_id=owner_id)


def being_released(tx: Transaction) -> list[Destination]:
    return tx.rows(_destination, _BEING_RELEASED)


def set_secrets(tx: Transaction, destination_id: int, sealed: bytes) -> None:
    tx.run(_SET_SECRETS, id=destination_id, secrets=sealed)


def revoke_links(tx: Transaction, destination_id: int) -> None:
    tx.run(_SET_SALT, id=destination_id, link_salt=secrets.token_hex(8))


def limit_rate(tx: Transaction, destination_id: int, until: int) -> None:
    tx.run(_LIMIT_RATE, id=destination_id, rate_limited_until=until)


def move(tx: Transaction, destination_id: int, queue_id: int) -> None:
    tx.run(_MOVE, id=destination_id, queue_id=queue_id)


def finish_leaving(tx: Transaction, queue_id: int) -> list[int]:
    """Let the destinations that have left a queue start in their new ones, which are returned."""
    return tx.values(_LEFT, left=queue_id)


def remove(tx: Transaction, destination_id: int) -> None:
    tx.run(_REMOVE, id=destination_id)
    notes.erase_of_destination(tx, destination_id)
