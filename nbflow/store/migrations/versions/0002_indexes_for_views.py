"""Indexes that keep views quick in a large project."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_index(op.f("ix_runs_dated"), "runs", ["dated"])
    op.create_index(op.f("ix_runs_started_at"), "runs", ["started_at"])
    op.create_index(op.f("ix_runs_dag_id_started_at"), "runs", ["dag_id", "started_at"])
    op.create_index(op.f("ix_runs_dag_id_ended_at"), "runs", ["dag_id", "ended_at"])
    op.create_index(op.f("ix_tasks_run"), "tasks", ["run"])
    op.create_index(op.f("ix_dags_version"), "dags", ["version"])
    for name, table, column, condition in (
        (
            "ix_versions_with_assets",
            "versions",
            "version",
            """(spec LIKE '%"assets"%' OR spec LIKE '%"outlets"%')""",
        ),
        ("ix_files_with_errors", "files", "file", "(errors != '[]' OR clashes != '[]')"),
    ):
        where = sa.text(condition)
        op.create_index(name, table, [column], sqlite_where=where, postgresql_where=where)
