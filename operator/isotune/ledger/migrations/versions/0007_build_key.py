"""Gives each run a key for its runners and builder pods to know each other by."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("runs", sa.Column("build_key", sa.Text))
