"""Data models and their objects."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, delete, select

from formrelay.base.keys import digest
from formrelay.forms.answers import LookedUp
from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting, updating
from formrelay.store.schema import model_loads, model_objects, models


class DataModel(Struct, frozen=True):
    id: int
    key: str
    columns: tuple[str, ...]
    rows: int
    load_id: int
    loaded_at: int
    id_column: str | None  # None where it is not known
    name_pattern: str | None


class Table(Struct, frozen=True):
    """How one load's file was read."""

    columns: tuple[str, ...]
    id_column: str
    name_pattern: str | None


def _model(model_id: int, key: str, columns: bytes, *others: Any) -> DataModel:
    return DataModel(model_id, key, tuple(msgspec.json.decode(columns)), *others)


_COLUMNS = columns_of(DataModel, models)
_LOADED = ("columns", "rows", "load_id", "loaded_at", "id_column", "name_pattern")
_ADD = Statement(inserting(models, "owner_id", "key", "key_digest", *_LOADED).returning(*_COLUMNS))
_RELOAD = Statement(updating(models, *_LOADED).where(*by(models, "owner_id", "key_digest")).returning(*_COLUMNS))
_BY_KEY = Statement(select(*_COLUMNS).where(*by(models, "owner_id", "key_digest")))
_OF_OWNER = Statement(select(*_COLUMNS).where(*by(models, "owner_id")).order_by(models.c.id))
_REMOVE = Statement(delete(models).where(*by(models, "id")))
_BEGIN_LOAD = Statement(inserting(model_loads, "owner_id", "started_at").returning(model_loads.c.id))
_ADD_OBJECT = Statement(inserting(model_objects, "load_id", "id_digest", "object"))
_OBJECTS = (
    select(model_objects.c.object).join(models, models.c.load_id == model_objects.c.load_id).where(*by(models, "id"))
)
_ALL_OBJECTS = Statement(_OBJECTS.order_by(model_objects.c.id_digest))
_FIND_OBJECT = Statement(_OBJECTS.where(*by(model_objects, "id_digest")))
_SOME_OF_LOAD = select(model_objects.c.id_digest).where(*by(model_objects, "load_id")).limit(200).correlate(None)
_DROP_SOME = Statement(
    delete(model_objects).where(*by(model_objects, "load_id"), model_objects.c.id_digest.in_(_SOME_OF_LOAD))
)
_DROP_LOAD = Statement(delete(model_loads).where(*by(model_loads, "id")))
_LEFT_OVER = Statement(
    select(model_loads.c.owner_id, model_loads.c.id).where(
        model_loads.c.started_at < bindparam("before"), model_loads.c.id.not_in(select(models.c.load_id))
    )
)


def by_key(tx: Transaction, owner_id: int, key: str) -> DataModel | None:
    return tx.row(_model, _BY_KEY, owner_id=owner_id, key_digest=digest(key))


def of_owner(tx: Transaction, owner_id: int) -> list[DataModel]:
    return tx.rows(_model, _OF_OWNER, owner_id=owner_id)


def objects(tx: Transaction, model_id: int) -> list[LookedUp]:
    return [msgspec.json.decode(stored, type=LookedUp) for (stored,) in tx.tuples(_ALL_OBJECTS, id=model_id)]


def page(tx: Transaction, owner_id: int, paging: Paging) -> Page[DataModel]:
    return read_page(tx, _model, select(*_COLUMNS).where(models.c.owner_id == owner_id), models.c.id, paging)


def remove(tx: Transaction, model_id: int) -> None:
    tx.run(_REMOVE, id=model_id)


def find_object(tx: Transaction, model_id: int, object_id: str) -> LookedUp | None:
    stored = tx.value(_FIND_OBJECT, id=model_id, id_digest=digest(object_id))
    return None if stored is None else msgspec.json.decode(stored, type=LookedUp)


def begin_load(tx: Transaction, owner_id: int, now: int) -> int:
    load_id: int = tx.value(_BEGIN_LOAD, owner_id=owner_id, started_at=now)
    return load_id


def add_objects(tx: Transaction, load_id: int, objects: Iterable[LookedUp]) -> None:
    rows = [
        {"load_id": load_id, "id_digest": digest(each["id"]), "object": msgspec.json.encode(each)} for each in objects
    ]
    tx.run_many(_ADD_OBJECT, rows)


def finish_load(tx: Transaction, owner_id: int, key: str, load_id: int, table: Table, rows: int, now: int) -> DataModel:
    values = {
        "owner_id": owner_id,
        "key_digest": digest(key),
        "columns": msgspec.json.encode(table.columns),
        "id_column": table.id_column,
        "name_pattern": table.name_pattern,
        "rows": rows,
        "load_id": load_id,
        "loaded_at": now,
    }
    return tx.row(_model, _RELOAD, **values) or tx.rows(_model, _ADD, key=key, **values)[0]


def drop_some_of_load(tx: Transaction, load_id: int) -> bool:
    """Delete some objects of a load. Returns true while there are more."""
    if tx.run(_DROP_SOME, load_id=load_id):
        return True
    tx.run(_DROP_LOAD, id=load_id)
    return False


def left_over_loads(tx: Transaction, before: int) -> list[tuple[int, int]]:
    """The old loads that no data model uses, as pairs of owner id and load id."""
    return tx.tuples(_LEFT_OVER, before=before)
