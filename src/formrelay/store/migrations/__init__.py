"""Brings a database to the schema of `store.schema`. Each file in `versions` is one format version.

The migrations are the only upgrade code: an old backup passes through them too, in a scratch SQLite database. So a
migration works on rows alone, and reads neither the file store nor the key. tests/upgrade checks every migration.
"""

from contextlib import closing
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, MetaData, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from formrelay.base.errors import SetupError
from formrelay.store.engine.backend import Backend

_FOLDER = Path(__file__).parent


@cache
def _versions() -> list[int]:
    """Read from the files' names. Alembic takes a tenth of the start-up, so only an upgrade loads it."""
    return [int(path.name[1:].partition("_")[0]) for path in (_FOLDER / "versions").glob("v*.py")]


def format_version() -> str:
    return str(max(_versions()))


def is_known(version: str) -> bool:
    return version in map(str, _versions())


def upgrade(connection: Connection, version: str = "head") -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    try:
        command.upgrade(config, version)
    except CommandError:
        raise SetupError("This database was written by a newer formrelay. Install that version.") from None


def schema_at(version: str) -> MetaData:
    """The tables of an earlier format version, as its migrations make them."""
    schema = MetaData()
    with create_engine("sqlite://", poolclass=NullPool).begin() as connection:
        upgrade(connection, version)
        schema.reflect(connection, only=lambda name, _: name != "alembic_version")
    return schema


def migrate(backend: Backend, if_new: SetupError | None = None) -> None:
    try:
        if not backend.holds_schema():
            if if_new:
                raise if_new
        elif _is_current(backend):
            return  # with no lock taken, so a command does not wait for a busy server
        with backend.migrating() as connection:
            upgrade(connection)
    except Exception as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        if isinstance(cause, Exception) and (reason := backend.outage(cause)):
            raise SetupError(f"Cannot open the database: {reason}.") from None
        raise


def _is_current(backend: Backend) -> bool:
    with closing(backend.connect()) as connection:
        return bool(connection.execute("SELECT version_num FROM alembic_version").fetchall() == [(format_version(),)])
