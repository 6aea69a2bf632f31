"""How far each run has come, what it has found, and where its time went."""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.models.common import LineInterpolation
from grafana_foundation_sdk.models.dashboard import DynamicConfigValue

from isotune.schema.trial import Outcome
from scripts.dashboards.frame import CHOSEN, framed
from scripts.dashboards.panels import bars, coloured, counts, lines, number, with_colours

_NAME = "{{namespace}}/{{run}}"
_NO_TABLE = "No chosen run has spec.problems"
_OUTCOME_COLOURS = {
    Outcome.MEASURED: "green",
    Outcome.PRUNED: "blue",
    Outcome.BUILD_FAILED: "orange",
    Outcome.LAUNCH_FAILED: "super-light-orange",
    Outcome.OUT_OF_MEMORY: "purple",
    Outcome.CRASHED: "dark-red",
    Outcome.TIMED_OUT: "super-light-purple",
    Outcome.WRONG_RESULT: "light-red",
    Outcome.DEVICE_UNUSED: "gray",
    Outcome.DISTURBED: "yellow",
}


def _each(metric: str, by: str = "", only: str = "") -> str:
    """Without the labels of the operator's pod, so that a restart starts no new line."""
    labels = ", ".join(filter(None, ("namespace", "run", by)))
    return f"max by ({labels}) ({metric}{{{', '.join(filter(None, (CHOSEN, only)))}}})"


def _in_phase(phase: str) -> str:
    only = f'phase="{phase}"'
    return f"sum({_each('isotune_run_phase', only=only)}) or vector(0)"


def _unit(unit: str) -> list[DynamicConfigValue]:
    return [DynamicConfigValue(id_val="unit", value=unit)]


def dashboard() -> Dashboard:
    outcomes = _each("isotune_trials_total", "outcome")
    succeeded = _each("isotune_run_phase", only='phase="Succeeded"')
    progress = (
        f"{succeeded} == 1"
        f" or sum by (namespace, run) ({outcomes}) / {_each('isotune_run_max_trials')}"
        f" or 0 * {_each('isotune_run_max_trials')}"
    )
    activities = _each("isotune_run_activity_seconds_total", "activity")
    timing = _each("isotune_run_activity_seconds_total", only='activity="timing"')
    held = _each("isotune_run_held_seconds_total")
    failed = number("Failed", "The condition Failed of each says why.", "none", _in_phase("Failed"))
    pace = lines(
        "Trials a minute",
        "By outcome, over the chosen runs.",
        "short",
        {
            "{{outcome}}": "60 * sum by (outcome) "
            f"(rate(isotune_trials_total{{{CHOSEN}}}[$__rate_interval]))"
            f" and sum by (outcome) ({outcomes}) > 0"
        },
    )
    panels = [
        number("Running", "Runs with a live runner.", "none", _in_phase("Running")),
        number("Pending", "Runs that wait for a runner.", "none", _in_phase("Pending")),
        number("Succeeded", "Runs that ended with a best.", "none", _in_phase("Succeeded")),
        coloured(failed, "blue", 1, "red"),
        lines(
            "Progress",
            "Trials made, as a share of search.maxTrials. It is 100% once the run has succeeded.",
            "percentunit",
            {_NAME: progress},
        )
        .min(0)
        .axis_soft_max(1),
        lines(
            "Best over time",
            "The objective of the best trial so far. It may step back at the end, when the "
            "finals replace a lucky first timing.",
            "none",
            {_NAME + " ({{metric}})": _each("isotune_best_value", "metric")},
        )
        .line_interpolation(LineInterpolation.STEP_AFTER)
        .override_by_regexp(r"/.* \(time\)$/", _unit("s"))
        .override_by_regexp(r"/.* \(energy\)$/", _unit("joule")),
        bars(
            "Outcomes",
            "Trials of the chosen runs. Pruned ones were dropped early as clearly worse.",
            "short",
            "outcome",
            f"{outcomes} > 0",
        ),
        lines(
            "Speedup",
            "The baseline's time over the best trial's, or a table's weighted mean of that. Only "
            "where the objective is a timing.",
            "suffix:x",
            {_NAME: _each("isotune_speedup_ratio")},
        ).line_interpolation(LineInterpolation.STEP_AFTER),
        bars(
            "Time in search, build and timing",
            "Summed over the chosen runs' runners. The activities overlap. Starved is time with "
            "the device idle behind a build or the search: more CPU shortens it.",
            "s",
            "activity",
            activities,
        ),
        lines(
            "Device busy",
            "The share of the run so far with a candidate on the device.",
            "percentunit",
            {_NAME: f"{timing} / ({held} > 0)"},
        )
        .min(0)
        .max(1),
        bars(
            "Isolation",
            "Timings by the guard's verdict. Unverified means that its checks could not run.",
            "short",
            "verdict",
            _each("isotune_isolation_verdicts_total", "verdict"),
        ),
        with_colours(pace, {each.value: _OUTCOME_COLOURS[each] for each in Outcome}).min(0),
        lines(
            "Problems tuned",
            "Of a run with spec.problems, the share that have a configuration that works.",
            "percentunit",
            {_NAME: f"{_each('isotune_table_tuned_problems')} / {_each('isotune_table_problems')}"},
        )
        .min(0)
        .max(1)
        .no_value(_NO_TABLE),
        counts(
            "Configurations in the table",
            "How many different ones a run's table names. problems.maxConfigurations limits that "
            "when the run ends.",
            {_NAME: _each("isotune_table_configurations")},
        ).no_value(_NO_TABLE),
    ]
    return framed("Runs", "Progress, results and time spent of TuningRuns.", panels)
