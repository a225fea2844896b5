"""Facts about the installation as a whole."""

from sqlalchemy import bindparam, delete, select

from formrelay.store.engine.transaction import Statement, Transaction, by, inserting
from formrelay.store.schema import installation

_GET = Statement(select(installation.c.value).where(*by(installation, "name")))
_DELETE = Statement(delete(installation).where(*by(installation, "name")))
_INSERT = Statement(inserting(installation, "name", "value"))
_LIKE = Statement(select(installation.c.name, installation.c.value).where(installation.c.name.like(bindparam("like"))))


def get(tx: Transaction, name: str) -> str | None:
    value: str | None = tx.value(_GET, name=name)
    return value


def put(tx: Transaction, name: str, value: str) -> None:
    tx.run(_DELETE, name=name)
    tx.run(_INSERT, name=name, value=value)


def remove_older(tx: Transaction, prefix: str, before: int) -> None:
    """Remove the facts whose name has a prefix, and whose value is a time before `before`."""
    for name, value in tx.tuples(_LIKE, like=f"{prefix}%"):
        if int(value or 0) < before:
            tx.run(_DELETE, name=name)
