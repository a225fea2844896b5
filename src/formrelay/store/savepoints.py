"""Parts of a transaction that can be undone by themselves."""

from collections.abc import Iterator
from contextlib import contextmanager

from formrelay.errors import FormrelayError
from formrelay.store.transaction import Effects, Transaction


@contextmanager
def undone_if_refused(tx: Transaction) -> Iterator[None]:
    """Any other failure is left to the writer, which undoes the whole change."""
    tx.connection.execute("SAVEPOINT part")
    try:
        yield
    except FormrelayError:
        tx.connection.execute("ROLLBACK TO part")
        tx.connection.execute("RELEASE part")
        raise
    tx.connection.execute("RELEASE part")


@contextmanager
def undone(tx: Transaction) -> Iterator[None]:
    effects, tx.effects = tx.effects, Effects()
    tx.connection.execute("SAVEPOINT rehearsal")
    yield
    tx.connection.execute("ROLLBACK TO rehearsal")
    tx.effects = effects
