"""The ledger's tables. Every change to them needs a migration. Times are Unix seconds."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)


def _run() -> Column[str]:
    return Column("run", Text, ForeignKey("runs.uid", ondelete="CASCADE"), primary_key=True)


runs = Table(
    "runs",
    metadata,
    Column("uid", Text, primary_key=True),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("generation", BigInteger, nullable=False),
    Column("limits", Text, nullable=False),
    Column("objective", Text, nullable=False),
    Column("is_timed", Boolean, nullable=False),
    Column("read_key", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    # When its TuningRun was found to be gone.
    Column("deleted_at", Double),
    Column("device_model", Text),
    Column("checked_against", Text),
    # Pairs of a text and its code.
    Column("warnings", Text, nullable=False),
    Column("active_seconds", Double, nullable=False),
    Column("counted_until", Double),
    Column("trial_count", Integer, nullable=False),
    Column("claim_count", Integer, nullable=False),
    # Of the latest trial that was the best of its problem.
    Column("best_value", Double),
    Column("best_arrival", Integer, nullable=False),
    Column("exhausted", Boolean, nullable=False),
    Column("failure", Text),
    # The name of the rule that has ended its search. `runs._advance` sets it, and `stage`.
    Column("ended_by", Text),
    # 0 if the run has no finals.
    Column("finalist_count", Integer, nullable=False),
    Column("lineup_count", Integer, nullable=False),
    Column("finals_over", Boolean, nullable=False),
    Column("stage", Text, nullable=False, server_default="Searching"),
    # The chart's image that its first runner had.
    Column("image", Text),
    Column("problem_count", Integer, nullable=False, server_default="1"),
    # Null unless it has `spec.problems`: whether that names a `current` table.
    Column("has_current", Boolean),
    Column("max_configurations", Integer),
    # The configurations that its finals time at every problem, for `max_configurations`.
    Column("cover", Text),
    # What counts against its namespace's quota.
    Column("manifest_bytes", BigInteger, nullable=False, server_default="0"),
    Column("trial_bytes", BigInteger, nullable=False, server_default="0"),
    # Unlike `read_key`, it is in no status. It is made when it is first needed.
    Column("build_key", Text),
    # Whether its problems are a model's subgraphs, and at the end its `ModelStatus`.
    Column("is_model", Boolean, nullable=False, server_default=false()),
    Column("model", Text),
    Index("ix_runs_name", "namespace", "name"),
)

# The sum of its runs' bytes, so that checking a quota costs the same with any number of runs.
namespaces = Table(
    "namespaces",
    metadata,
    Column("name", Text, primary_key=True),
    Column("stored_bytes", BigInteger, nullable=False),
)

# A run without `spec.problems` has one, numbered 0.
problems = Table(
    "problems",
    metadata,
    _run(),
    Column("number", Integer, primary_key=True),
    Column("dimensions", Text, nullable=False),
    Column("weight", Double, nullable=False),
    Column("best_trial", Integer),
    Column("best_value", Double),
    Column("default_trial", Integer),
    # Of its finals, once they are over.
    Column("winner", Integer),
    # Its `TableRow`, and what a summary needs of that. Null in a run without `spec.problems`.
    Column("row", Text),
    Column("configuration", Text),
    Column("speedup", Double),
    # How many times worse its row is for `max_configurations`.
    Column("cover_cost", Double),
)

# Apart from `runs`, whose row is rewritten for each trial, since these can take megabytes.
manifests = Table(
    "manifests",
    metadata,
    _run(),
    Column("resource", Text, nullable=False),
    Column("definition", Text, nullable=False),
    Column("warm_start", Text, nullable=False),
    Column("provenance", Text),
)

runners = Table(
    "runners",
    metadata,
    _run(),
    Column("uid", Text, primary_key=True),
    Column("ordinal", Integer, nullable=False),
    Column("place", Integer, nullable=False),
    Column("versions", Text),
    Column("pod", Text),
    Column("node", Text),
    Column("device", Text),
    Column("registered_at", Double, nullable=False),
    # Null once it is known to be gone.
    Column("leased_until", Double),
    # The keys that it last marked. Null once its death has been blamed on them.
    Column("on_device", Text),
    # What it sees of others on its device, while it waits for quiet and after it has given up.
    Column("busy", Text),
    Column("gave_up", Boolean, nullable=False),
    # Whether it may give up a busy device, and has yet to time anything on this one.
    Column("unproven", Boolean, nullable=False),
    # Its `TimeSpent`, as of its last claim.
    Column("spent", Text),
    # When it started, or last reported a trial.
    Column("progressed_at", Double, nullable=False),
    Column("timed_count", Integer, nullable=False),
    Column("clean_count", Integer, nullable=False),
    Column("disturbed_count", Integer, nullable=False),
    Column("throttled_count", Integer, nullable=False),
    # Its device's latest readings.
    Column("megahertz", Double),
    Column("celsius", Double),
    Column("watts", Double),
    Column("trial_count", Integer, nullable=False),
)

# Open claims only: a report turns a claim into a trial.
claims = Table(
    "claims",
    metadata,
    _run(),
    Column("key", Text, primary_key=True),
    Column("runner", Text, nullable=False),
    Column("candidate", Text, nullable=False),
    Index("ix_claims_runner", "run", "runner"),
)

trials = Table(
    "trials",
    metadata,
    _run(),
    Column("number", Integer, primary_key=True),
    Column("key", Text, nullable=False),
    Column("runner", Text, nullable=False),
    Column("device", Text, nullable=False),
    Column("arrival", Integer, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("value", Double),
    Column("curve", Text, nullable=False),
    Column("candidate", Text, nullable=False),
    Column("result", Text, nullable=False),
    UniqueConstraint("run", "key"),
    Column("problem", Integer, nullable=False, server_default="0"),
    # Whether it only has the value of an earlier trial with the same binary, which stands for it.
    Column("repeats", Boolean, nullable=False, server_default=false()),
    UniqueConstraint("run", "arrival"),
    Index("ix_trials_problem", "run", "problem"),
)

# The claim on a problem's finals, from when it is first asked for. -1 is a whole model's.
finals = Table(
    "finals",
    metadata,
    _run(),
    Column("problem", Integer, primary_key=True),
    Column("over", Boolean, nullable=False),
    Column("lineup", Text, nullable=False),
    Column("finalists", Text, nullable=False),
    Column("runner", Text),
    # Lineups that ended with no winner, and holders that died.
    Column("barren", Integer, nullable=False),
    Column("deaths", Integer, nullable=False),
    # Why the finals were given up.
    Column("abandoned", Text),
)

standings = Table(
    "standings",
    metadata,
    _run(),
    Column("number", Integer, primary_key=True),
    Column("final", Text, nullable=False),
    Column("problem", Integer, nullable=False, server_default="0"),
    Column("value", Double),
    Column("failed", Boolean, nullable=False, server_default=false()),
    Index("ix_standings_problem", "run", "problem"),
)

# Written and emptied again, to learn whether the database has room.
probes = Table("probes", metadata, Column("filler", Text, nullable=False))

# So that a summary costs the same at any size.
tallies = Table(
    "tallies",
    metadata,
    _run(),
    Column("outcome", Text, primary_key=True),
    Column("packed", Boolean, primary_key=True),
    Column("trial_count", Integer, nullable=False),
    # Each trial's time on its device, divided among those that shared it.
    Column("device_seconds", Double, nullable=False),
)

verdicts = Table(
    "verdicts",
    metadata,
    _run(),
    Column("verdict", Text, primary_key=True),
    # False for trials that lost their value to a disturbance.
    Column("counted", Boolean, primary_key=True),
    Column("trial_count", Integer, nullable=False),
    Column("dropped_samples", BigInteger, nullable=False),
    # The latest of each that was given.
    Column("reason", Text, nullable=False),
    Column("seen", Text, nullable=False),
)
