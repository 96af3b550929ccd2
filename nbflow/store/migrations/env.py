"""Alembic runs this, on the connection that `schema.alembic_config` gives it."""

from alembic import context

from nbflow.store.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,  # SQLite alters a table by copying it.
)
with context.begin_transaction():
    context.run_migrations()
