"""Keeps what is found of a whole model."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column(
        "runs", sa.Column("is_model", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("runs", sa.Column("model", sa.Text))
