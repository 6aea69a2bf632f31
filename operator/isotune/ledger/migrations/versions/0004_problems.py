"""Gives each run one problem, which takes over its best, its default and its finals."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_ONE_EACH = """
INSERT INTO problems (run, number, dimensions, weight, best_trial, best_value, default_trial)
SELECT uid, 0, '{}', 1, best_trial, best_value, default_trial FROM runs
"""
_FINALS = "SELECT finals.*, finals_over FROM finals JOIN runs ON runs.uid = finals.run"
_JUDGE = (
    "UPDATE standings SET value = :value, failed = :failed WHERE run = :run AND number = :number"
)


def upgrade() -> None:
    sql = op.get_bind()
    op.add_column(
        "runs", sa.Column("problem_count", sa.Integer, nullable=False, server_default="1")
    )
    op.add_column("runs", sa.Column("has_current", sa.Boolean))
    op.add_column("runs", sa.Column("max_configurations", sa.Integer))
    op.add_column("runs", sa.Column("cover", sa.Text))
    op.create_table(
        "problems",
        sa.Column("run", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("dimensions", sa.Text, nullable=False),
        sa.Column("weight", sa.Double, nullable=False),
        sa.Column("best_trial", sa.Integer),
        sa.Column("best_value", sa.Double),
        sa.Column("default_trial", sa.Integer),
        sa.Column("winner", sa.Integer),
        sa.Column("row", sa.Text),
        sa.Column("configuration", sa.Text),
        sa.Column("speedup", sa.Double),
        sa.Column("cover_cost", sa.Double),
        *_keys("problems", "number"),
    )
    sql.execute(sa.text(_ONE_EACH))
    for column in ("best_trial", "default_trial"):
        op.drop_column("runs", column)

    for table in ("trials", "standings"):
        op.add_column(table, sa.Column("problem", sa.Integer, nullable=False, server_default="0"))
        op.create_index(f"ix_{table}_problem", table, ["run", "problem"])
    op.add_column("standings", sa.Column("value", sa.Double))
    failed = sa.Column("failed", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("standings", failed)
    for each in sql.execute(sa.text("SELECT run, number, final FROM standings")).all():
        value = (final := json.loads(each.final)).get("value")
        judged = {"value": value, "failed": value is None and final["outcome"] != "Disturbed"}
        sql.execute(sa.text(_JUDGE), {"run": each.run, "number": each.number} | judged)

    # SQLite can't change a table's primary key.
    kept = [dict(each) for each in sql.execute(sa.text(_FINALS)).mappings()]
    op.drop_table("finals")
    finals = op.create_table(
        "finals",
        sa.Column("run", sa.Text, nullable=False),
        sa.Column("problem", sa.Integer, nullable=False),
        sa.Column("over", sa.Boolean, nullable=False),
        sa.Column("lineup", sa.Text, nullable=False),
        sa.Column("finalists", sa.Text, nullable=False),
        sa.Column("runner", sa.Text),
        sa.Column("barren", sa.Integer, nullable=False),
        sa.Column("deaths", sa.Integer, nullable=False),
        sa.Column("abandoned", sa.Text),
        *_keys("finals", "problem"),
    )
    for row in kept:
        is_over = bool(row.pop("finals_over"))
        sql.execute(finals.insert().values(**row, problem=0, over=is_over))


def _keys(table: str, second: str) -> list[sa.Constraint]:
    return [
        sa.PrimaryKeyConstraint("run", second, name=f"pk_{table}"),
        sa.ForeignKeyConstraint(["run"], ["runs.uid"], name=f"fk_{table}_run", ondelete="CASCADE"),
    ]
