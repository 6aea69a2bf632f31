"""Gives each run a key for its builder pods, and marks trials that repeat another's binary."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("runs", sa.Column("build_key", sa.Text))
    repeats = sa.Column("repeats", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("trials", repeats)
