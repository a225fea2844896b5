"""Run by Alembic, inside the transaction that `migrate` began."""

from alembic import context

from formrelay.store.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
