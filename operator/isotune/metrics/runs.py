"""A run's series. Those that its status has too are read off that, so the two can't disagree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from isotune.ledger.activity import RunActivity
from isotune.schema.status import Phase, Status
from isotune.schema.trial import Isolation, Outcome

RUN = ("namespace", "run")
_VERDICTS = get_args(Isolation.model_fields["verdict"].annotation)


@dataclass(frozen=True)
class Observed:
    labels: tuple[str, str]
    status: Status
    activity: RunActivity | None
    """None for a run that the ledger doesn't hold."""


def results(runs: Iterable[Observed]) -> Iterator[Metric]:
    trials = CounterMetricFamily(
        "isotune_trials_total",
        "Trials made, by `outcome`. Each is there, at 0, from the run's start.",
        labels=(*RUN, "outcome"),
    )
    verdicts = CounterMetricFamily(
        "isotune_isolation_verdicts_total",
        "Trials that were timed, by the guard's `verdict`. Each is there from the run's start.",
        labels=(*RUN, "verdict"),
    )
    best = GaugeMetricFamily(
        "isotune_best_value",
        "The best value, from the finals once held; in seconds where `metric` is `time`.",
        labels=(*RUN, "metric"),
    )
    speedup = GaugeMetricFamily(
        "isotune_speedup_ratio",
        "The baseline's time over the best trial's. For a table, the weighted geometric mean.",
        labels=RUN,
    )
    for run in runs:
        status = run.status
        # With zeros, as rate() misses a series' first value. A queued run needs none.
        if status.start_time or status.trials.total:
            for outcome in Outcome:
                trials.add_metric((*run.labels, outcome), status.trials.by_outcome.get(outcome, 0))
            for verdict in _VERDICTS:
                count = status.trials.by_verdict.get(verdict, 0)
                verdicts.add_metric((*run.labels, verdict), count)
        if status.best:
            best.add_metric((*run.labels, status.best.metric), status.best.value)
        if (found := status.best or status.table) and found.speedup:
            speedup.add_metric(run.labels, found.speedup)
    yield from (trials, verdicts, best, speedup)


def tables(runs: Iterable[Observed]) -> Iterator[Metric]:
    """No series is for one problem, so a run has as many whatever the size of its table."""
    helps = {
        "problems": "How many problems a run with `spec.problems` has.",
        "tuned": "Those of them that have a configuration that works.",
        "configurations": "How many different configurations its table names.",
    }
    names = {"tuned": "tuned_problems"}
    gauges = {
        field: GaugeMetricFamily(f"isotune_table_{names.get(field, field)}", text, labels=RUN)
        for field, text in helps.items()
    }
    for run in runs:
        for field, gauge in gauges.items() if run.status.table else ():
            gauge.add_metric(run.labels, getattr(run.status.table, field))
    yield from gauges.values()


def progress(runs: Iterable[Observed]) -> Iterator[Metric]:
    phases = GaugeMetricFamily(
        "isotune_run_phase",
        "1 for the `phase` that the run is in, 0 for the others.",
        labels=(*RUN, "phase"),
    )
    budget = GaugeMetricFamily(
        "isotune_run_max_trials", "The budget: `search.maxTrials`.", labels=RUN
    )
    latest = GaugeMetricFamily(
        "isotune_run_last_progress_timestamp_seconds",
        "When a runner last started or reported a trial, in Unix time.",
        labels=RUN,
    )
    allowance = GaugeMetricFamily(
        "isotune_run_progress_allowance_seconds",
        "How long the run's time-outs let it go without progress. It is longer in the finals.",
        labels=RUN,
    )
    for run in runs:
        for phase in get_args(Phase):
            phases.add_metric((*run.labels, phase), phase == run.status.phase)
        if activity := run.activity:
            budget.add_metric(run.labels, activity.max_trials)
            if activity.progressed_at is not None:
                latest.add_metric(run.labels, activity.progressed_at)
                allowance.add_metric(run.labels, activity.allowance)
    yield from (phases, budget, latest, allowance)


def time_spent(runs: Iterable[Observed]) -> Iterator[Metric]:
    held = CounterMetricFamily(
        "isotune_run_held_seconds_total",
        "Time for which runners have held devices: `status.timeSpent.total`.",
        labels=RUN,
    )
    parts = CounterMetricFamily(
        "isotune_run_activity_seconds_total",
        "Runners' time by `activity`: the other fields of `status.timeSpent`. They overlap.",
        labels=(*RUN, "activity"),
    )
    for run in runs:
        if spent := run.status.time_spent:
            held.add_metric(run.labels, spent.total)
            for activity, seconds in spent.model_dump(exclude={"total"}).items():
                parts.add_metric((*run.labels, activity), seconds)
    yield from (held, parts)
