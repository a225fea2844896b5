"""Origins: each record that a source has listed, and the submission that it became."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import bindparam, delete, func, select, update

from formrelay.base.keys import digest
from formrelay.store.engine.lists import among, as_list
from formrelay.store.engine.transaction import Statement, Transaction, by, inserting, updating
from formrelay.store.schema import origins, submissions

IN_FULL_ROUNDS = -1
"""The `tries` of a record that lacks something which trying again soon would not bring."""


class Origin(Struct, frozen=True):
    key: str  # the tool's id for the record
    seen_round: int  # the last that listed it
    respondent_id: int | None = None  # None while it has only been refused
    state: Literal["listed", "gone", "deleted"] = "listed"  # gone from the tool; then deleted here by the source
    stamp: str = ""  # of the record as it was last fetched
    files_stamp: str | None = None  # of its files, if all are stored
    tries: int = 0  # in a row, that did not bring all of it
    problem: str | None = None
    refused: bool = False
    id: int | None = None
    is_deleted: bool = False  # its submission is, by anybody


_STORED = Origin.__struct_fields__[:-2]
_OF_SOURCE = by(origins, "source_id")
_ORIGINS = (
    select(*origins.c[*_STORED, "id"], submissions.c.deleted)
    .outerjoin_from(origins, submissions, origins.c.respondent_id == submissions.c.respondent_id)
    .where(*_OF_SOURCE)
)
_GONE = _ORIGINS.where(origins.c.state == "gone", ~submissions.c.deleted)
_UNSEEN = (*_OF_SOURCE, origins.c.seen_round < bindparam("round"))
_FIND = Statement(_ORIGINS.where(among(origins.c.key_hash, "hashes")))
_ADD = Statement(inserting(origins, "source_id", "key_hash", *_STORED))
_PUT = Statement(updating(origins, *_STORED).where(*by(origins, "id")))
_MARK_SEEN = Statement(updating(origins, "seen_round").where(among(origins.c.id, "ids")))
_MARK_UNSEEN_GONE = Statement(
    update(origins).values(state="gone", problem=None).where(*_UNSEEN, origins.c.state == "listed")
)
_FORGET_UNSEEN = Statement(delete(origins).where(*_UNSEEN, origins.c.respondent_id.is_(None)))
_SOME_GONE = Statement(_GONE.where(origins.c.id > bindparam("after")).order_by(origins.c.id).limit(bindparam("most")))
_COUNT_GONE = Statement(_GONE.with_only_columns(func.count(), maintain_column_froms=True))
_PROBLEMS = Statement(_ORIGINS.where(origins.c.problem.is_not(None)).order_by(origins.c.id).limit(bindparam("most")))
_FIRST_FAILING = Statement(
    _ORIGINS.where(origins.c.problem.is_not(None), origins.c.tries > 0).order_by(origins.c.id).limit(bindparam("most"))
)


def _origin(*row: Any) -> Origin:
    *plain, refused, origin_id, is_deleted = row
    return Origin(*plain, bool(refused), origin_id, bool(is_deleted))  # type: ignore[call-arg]


def _hash(key: str) -> int:
    """A number for a key, so that one statement finds a page of keys."""
    return int.from_bytes(digest(key)[:8], signed=True)


def find(tx: Transaction, source_id: int, keys: Sequence[str]) -> dict[str, Origin]:
    found = tx.rows(_origin, _FIND, source_id=source_id, hashes=as_list([_hash(key) for key in keys]))
    return {origin.key: origin for origin in found}


def put(tx: Transaction, source_id: int, origin: Origin) -> None:
    values = {name: getattr(origin, name) for name in _STORED}
    if origin.id is None:
        tx.run(_ADD, source_id=source_id, key_hash=_hash(origin.key), **values)
    else:
        tx.run(_PUT, id=origin.id, **values)


def fetch_again(tx: Transaction, source_id: int, key: str) -> None:
    """Have the next round that lists a record take it, even if the tool has not changed it."""
    if origin := find(tx, source_id, [key]).get(key):
        put(tx, source_id, replace(origin, stamp=""))


def mark_seen(tx: Transaction, ids: Sequence[int], round: int) -> None:
    tx.run(_MARK_SEEN, ids=as_list(ids), seen_round=round)


def mark_unseen_gone(tx: Transaction, source_id: int, round: int) -> None:
    """After a round that listed every record."""
    tx.run(_FORGET_UNSEEN, source_id=source_id, round=round)
    tx.run(_MARK_UNSEEN_GONE, source_id=source_id, round=round)


def gone(tx: Transaction, source_id: int, most: int, after: int = 0) -> list[Origin]:
    """Records that the tool no longer has, whose submissions are still here."""
    return tx.rows(_origin, _SOME_GONE, source_id=source_id, after=after, most=most)


def count_gone(tx: Transaction, source_id: int) -> int:
    return int(tx.value(_COUNT_GONE, source_id=source_id))


def first_failing(tx: Transaction, source_id: int) -> Origin | None:
    """A record that the tool lists but has failed to give, or to give a file of."""
    return next(iter(tx.rows(_origin, _FIRST_FAILING, source_id=source_id, most=1)), None)


def with_problems(tx: Transaction, source_id: int, most: int) -> list[Origin]:
    return tx.rows(_origin, _PROBLEMS, source_id=source_id, most=most)
