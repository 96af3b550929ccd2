"""In which boot of its machine a scheduler or a driver ran."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("processes", sa.Column("boot", sa.Text(), nullable=False, server_default=""))
