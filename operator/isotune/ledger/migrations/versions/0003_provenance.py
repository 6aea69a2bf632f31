"""Stores what made each run's numbers, and the image with which it began."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("manifests", sa.Column("provenance", sa.Text))
    op.add_column("runs", sa.Column("image", sa.Text))
