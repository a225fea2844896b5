"""Facts about the installation as a whole."""

from sqlalchemy import delete, select

from formrelay.store.engine.transaction import Statement, Transaction, by, inserting
from formrelay.store.schema import installation

_GET = Statement(select(installation.c.value).where(*by(installation, "name")))
_DELETE = Statement(delete(installation).where(*by(installation, "name")))
_INSERT = Statement(inserting(installation, "name", "value"))


def get(tx: Transaction, name: str) -> str | None:
    value: str | None = tx.value(_GET, name=name)
    return value


def put(tx: Transaction, name: str, value: str) -> None:
    tx.run(_DELETE, name=name)
    tx.run(_INSERT, name=name, value=value)
