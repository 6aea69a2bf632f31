"""Keeps each namespace's total of stored bytes."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "namespaces",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("stored_bytes", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_namespaces"),
    )
    op.execute(
        "INSERT INTO namespaces (name, stored_bytes) "
        "SELECT namespace, SUM(manifest_bytes + trial_bytes) FROM runs GROUP BY namespace"
    )
