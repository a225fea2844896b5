"""The console's actions that changed something, by which a repeat of one is recognised."""

from msgspec import Struct
from sqlalchemy import bindparam, delete, select, update

from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting, updating
from formrelay.store.schema import actions


class StoredAction(Struct, frozen=True):
    number: int
    id: str
    page: bytes
    content: str
    created_at: int
    ended: bool
    outcome: bytes | None


_NEWEST = select(*columns_of(StoredAction, actions)).order_by(actions.c.number.desc()).limit(1)
_GET = Statement(_NEWEST.where(*by(actions, "owner_id", "id")))
_OF_PAGE = Statement(_NEWEST.where(*by(actions, "owner_id", "page")))
_AT_ADDRESS = Statement(_NEWEST.where(*by(actions, "owner_id", "address")))
_ADD = Statement(
    inserting(actions, "id", "owner_id", "page", "address", "content", "created_at").returning(actions.c.number)
)
_MET_ERASURE = Statement(select(actions.c.met_erasure).where(*by(actions, "id")))
_END = Statement(updating(actions, "outcome").values(ended=True).where(*by(actions, "id")))
_REMOVE = Statement(delete(actions).where(*by(actions, "id")))
_ERASE = Statement(
    update(actions)
    .values(outcome=None, met_erasure=True)
    .where(*by(actions, "owner_id"), actions.c.outcome.is_not(None) | ~actions.c.ended)
)
_OLD_OUTCOME = (actions.c.outcome.is_not(None), actions.c.created_at <= bindparam("before"))
_ANY_OLD_OUTCOME = Statement(select(actions.c.number).where(*_OLD_OUTCOME).limit(1))
_ERASE_OLD = Statement(update(actions).values(outcome=None).where(*_OLD_OUTCOME))
_REMOVE_OLD = Statement(delete(actions).where(actions.c.created_at <= bindparam("before")))


def get(tx: Transaction, owner_id: int, action_id: str) -> StoredAction | None:
    return tx.row(StoredAction, _GET, owner_id=owner_id, id=action_id)


def newest_of_page(tx: Transaction, owner_id: int, page: bytes) -> StoredAction | None:
    return tx.row(StoredAction, _OF_PAGE, owner_id=owner_id, page=page)


def newest_at_address(tx: Transaction, owner_id: int, address: str) -> StoredAction | None:
    return tx.row(StoredAction, _AT_ADDRESS, owner_id=owner_id, address=address)


def add(tx: Transaction, owner_id: int, action_id: str, page: bytes, address: str, content: str, now: int) -> int:
    number: int = tx.value(
        _ADD, id=action_id, owner_id=owner_id, page=page, address=address, content=content, created_at=now
    )
    return number


def met_erasure(tx: Transaction, action_id: str) -> bool:
    return bool(tx.value(_MET_ERASURE, id=action_id))


def end(tx: Transaction, action_id: str, outcome: bytes | None) -> None:
    tx.run(_END, id=action_id, outcome=outcome)


def remove(tx: Transaction, action_id: str) -> None:
    tx.run(_REMOVE, id=action_id)


def erase_outcomes(tx: Transaction, owner_id: int) -> None:
    tx.run(_ERASE, owner_id=owner_id)


def has_old_outcomes(tx: Transaction, before: int) -> bool:
    return tx.value(_ANY_OLD_OUTCOME, before=before) is not None


def erase_old_outcomes(tx: Transaction, before: int) -> None:
    tx.run(_ERASE_OLD, before=before)
    tx.effects.erased = True


def remove_old(tx: Transaction, before: int) -> None:
    tx.run(_REMOVE_OLD, before=before)
