from contextlib import closing
from dataclasses import replace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, inspect

from formrelay.base.errors import SetupError
from formrelay.store.opening import open_backend, open_store
from formrelay.store.schema import metadata


def test_the_migrations_make_the_declared_schema(store):
    with store.database.backend.migrating() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, metadata) == []


def test_the_migrations_make_the_declared_partial_indexes_and_primary_keys(store):
    """Alembic compares neither an index's condition nor primary keys."""
    declared = MetaData(naming_convention=metadata.naming_convention)
    for table in metadata.tables.values():
        for index in table.to_metadata(declared).indexes:
            index.dialect_options["postgresql"]["where"] = index.dialect_options["sqlite"]["where"]

    def described(connection):
        found = inspect(connection)
        return {
            name: (
                found.get_pk_constraint(name)["constrained_columns"],
                {
                    index["name"]: {option: str(value) for option, value in index.get("dialect_options", {}).items()}
                    for index in found.get_indexes(name)
                },
            )
            for name in metadata.tables
        }

    with store.database.backend.migrating() as connection:
        migrated = described(connection)
        metadata.drop_all(connection)
        declared.create_all(connection)
        assert migrated == described(connection)
    assert any(migrated["deliveries"][1]["deliveries_pending_ix"].values())


async def test_a_database_of_a_later_release_is_left_alone(store, storage):
    with closing(open_backend(storage).connect()) as connection:
        connection.execute("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(SetupError, match="written by a newer formrelay"):
        async with open_store(storage):
            pass


@pytest.mark.only_on("postgres")
async def test_a_database_that_another_program_uses_is_left_alone(storage, postgres):
    storage = replace(storage, database=postgres.new_database("template0"))
    with closing(open_backend(storage).connect()) as connection:
        connection.execute("CREATE TABLE forms (theirs text)")
    with pytest.raises(SetupError, match=r'"forms" already exists.*an empty database'):
        async with open_store(storage):
            pass
    assert not open_backend(storage).holds_schema()
