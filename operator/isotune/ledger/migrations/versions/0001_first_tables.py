"""Runs, runners, claims, trials and finals."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _under_run(table: str, keys: tuple[str, ...], *parts: sa.schema.SchemaItem) -> None:
    op.create_table(
        table,
        sa.Column("run", sa.Text, nullable=False),
        *parts,
        sa.PrimaryKeyConstraint("run", *keys, name=f"pk_{table}"),
        sa.ForeignKeyConstraint(["run"], ["runs.uid"], name=f"fk_{table}_run", ondelete="CASCADE"),
    )


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("uid", sa.Text, nullable=False),
        sa.Column("namespace", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("limits", sa.Text, nullable=False),
        sa.Column("objective", sa.Text, nullable=False),
        sa.Column("is_timed", sa.Boolean, nullable=False),
        sa.Column("read_key", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("deleted_at", sa.Double),
        sa.Column("device_model", sa.Text),
        sa.Column("checked_against", sa.Text),
        sa.Column("warnings", sa.Text, nullable=False),
        sa.Column("active_seconds", sa.Double, nullable=False),
        sa.Column("counted_until", sa.Double),
        sa.Column("trial_count", sa.Integer, nullable=False),
        sa.Column("claim_count", sa.Integer, nullable=False),
        sa.Column("best_trial", sa.Integer),
        sa.Column("best_value", sa.Double),
        sa.Column("best_arrival", sa.Integer, nullable=False),
        sa.Column("default_trial", sa.Integer),
        sa.Column("exhausted", sa.Boolean, nullable=False),
        sa.Column("failure", sa.Text),
        sa.Column("ended_by", sa.Text),
        sa.Column("finalist_count", sa.Integer, nullable=False),
        sa.Column("lineup_count", sa.Integer, nullable=False),
        sa.Column("finals_over", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("uid", name="pk_runs"),
    )
    op.create_index("ix_runs_name", "runs", ["namespace", "name"])
    op.create_table("probes", sa.Column("filler", sa.Text, nullable=False))
    _under_run(
        "manifests",
        (),
        sa.Column("resource", sa.Text, nullable=False),
        sa.Column("definition", sa.Text, nullable=False),
        sa.Column("warm_start", sa.Text, nullable=False),
    )
    _under_run(
        "runners",
        ("uid",),
        sa.Column("uid", sa.Text, nullable=False),
        sa.Column("ordinal", sa.Integer, nullable=False),
        sa.Column("place", sa.Integer, nullable=False),
        sa.Column("versions", sa.Text),
        sa.Column("pod", sa.Text),
        sa.Column("node", sa.Text),
        sa.Column("device", sa.Text),
        sa.Column("registered_at", sa.Double, nullable=False),
        sa.Column("leased_until", sa.Double),
        sa.Column("on_device", sa.Text),
        sa.Column("busy", sa.Text),
        sa.Column("gave_up", sa.Boolean, nullable=False),
        sa.Column("unproven", sa.Boolean, nullable=False),
        sa.Column("spent", sa.Text),
        sa.Column("progressed_at", sa.Double, nullable=False),
        sa.Column("timed_count", sa.Integer, nullable=False),
        sa.Column("clean_count", sa.Integer, nullable=False),
        sa.Column("disturbed_count", sa.Integer, nullable=False),
        sa.Column("throttled_count", sa.Integer, nullable=False),
        sa.Column("megahertz", sa.Double),
        sa.Column("celsius", sa.Double),
        sa.Column("watts", sa.Double),
        sa.Column("trial_count", sa.Integer, nullable=False),
    )
    _under_run(
        "claims",
        ("key",),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("runner", sa.Text, nullable=False),
        sa.Column("candidate", sa.Text, nullable=False),
    )
    op.create_index("ix_claims_runner", "claims", ["run", "runner"])
    _under_run(
        "trials",
        ("number",),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("runner", sa.Text, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("arrival", sa.Integer, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("value", sa.Double),
        sa.Column("curve", sa.Text, nullable=False),
        sa.Column("candidate", sa.Text, nullable=False),
        sa.Column("result", sa.Text, nullable=False),
        sa.UniqueConstraint("run", "key", name="uq_trials_run_key"),
        sa.UniqueConstraint("run", "arrival", name="uq_trials_run_arrival"),
    )
    _under_run(
        "tallies",
        ("outcome", "packed"),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("packed", sa.Boolean, nullable=False),
        sa.Column("trial_count", sa.Integer, nullable=False),
        sa.Column("device_seconds", sa.Double, nullable=False),
    )
    _under_run(
        "verdicts",
        ("verdict", "counted"),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("counted", sa.Boolean, nullable=False),
        sa.Column("trial_count", sa.Integer, nullable=False),
        sa.Column("dropped_samples", sa.BigInteger, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("seen", sa.Text, nullable=False),
    )
    _under_run(
        "finals",
        (),
        sa.Column("lineup", sa.Text, nullable=False),
        sa.Column("finalists", sa.Text, nullable=False),
        sa.Column("runner", sa.Text),
        sa.Column("barren", sa.Integer, nullable=False),
        sa.Column("deaths", sa.Integer, nullable=False),
        sa.Column("abandoned", sa.Text),
    )
    _under_run(
        "standings",
        ("number",),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("final", sa.Text, nullable=False),
    )
