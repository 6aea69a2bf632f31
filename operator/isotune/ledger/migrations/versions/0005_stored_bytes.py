"""Counts what each run has stored, for its namespace's quota."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for name in ("manifest_bytes", "trial_bytes"):
        op.add_column("runs", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    # In characters, which both databases can count, and which is near enough.
    op.execute(
        """
        UPDATE runs SET
            manifest_bytes = (
                SELECT COALESCE(SUM(LENGTH(resource) + LENGTH(definition)), 0)
                FROM manifests WHERE manifests.run = runs.uid
            ),
            trial_bytes = (
                SELECT COALESCE(SUM(LENGTH(candidate) + LENGTH(result)), 0)
                FROM trials WHERE trials.run = runs.uid
            )
        """
    )
