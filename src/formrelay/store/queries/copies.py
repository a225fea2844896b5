"""What each destination was last sent of each submission. Queued counts as sent."""

from msgspec import Struct
from sqlalchemy import select

from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting, updating
from formrelay.store.schema import copies


class Copy(Struct, frozen=True):
    revision: int | None  # None once the destination was told to drop it
    first_revision: int
    last_delivery: int | None


_THIS = by(copies, "respondent_id", "destination_id")
_GET = Statement(select(*columns_of(Copy, copies)).where(*_THIS))
_ADD = Statement(inserting(copies, *copies.c.keys()))
_REPLACE = Statement(updating(copies, *Copy.__struct_fields__).where(*_THIS))


def get(tx: Transaction, destination_id: int, respondent_id: int) -> Copy | None:
    return tx.row(Copy, _GET, destination_id=destination_id, respondent_id=respondent_id)


def put(tx: Transaction, destination_id: int, respondent_id: int, copy: Copy, *, replaces: bool) -> None:
    tx.run(
        _REPLACE if replaces else _ADD,
        destination_id=destination_id,
        respondent_id=respondent_id,
        revision=copy.revision,
        first_revision=copy.first_revision,
        last_delivery=copy.last_delivery,
    )
