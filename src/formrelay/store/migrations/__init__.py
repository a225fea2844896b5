"""Brings a database to the schema of `store.tables`. Each file in `versions` is one format version."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.exc import DBAPIError

from formrelay.errors import SetupError
from formrelay.store.backend import Backend


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def migrate(backend: Backend) -> None:
    config = alembic_config()
    try:
        with backend.migrating() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except CommandError:
        raise SetupError("This database was written by a newer formrelay. Install that version.") from None
    except DBAPIError as error:
        if isinstance(error.orig, Exception) and (reason := backend.outage(error.orig)):
            raise SetupError(f"Cannot open the database: {reason}.") from None
        raise
