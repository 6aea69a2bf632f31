"""Whether the controller keeps up, and the ledger works and has room."""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.models.dashboard import (
    DashboardSpecialValueMapOptions,
    SpecialValueMap,
    SpecialValueMatch,
    ValueMap,
    ValueMappingResult,
)

from scripts.dashboards.frame import CHOSEN, framed
from scripts.dashboards.panels import (
    Queries,
    coloured,
    counts,
    lines,
    number,
    stacked,
    with_colours,
)

_UP_OR_DOWN = {"1": ValueMappingResult(text="Working"), "0": ValueMappingResult(text="Failing")}
# With no_value, the word would take the lowest threshold's colour, which is red.
_UNKNOWN = DashboardSpecialValueMapOptions(
    match=SpecialValueMatch.NULL, result=ValueMappingResult(text="Unknown", color="text")
)
_PHASE_COLOURS = {
    "Pending": "yellow",
    "Running": "blue",
    "Suspended": "gray",
    "Succeeded": "green",
    "Failed": "red",
}


def _rate(counter: str) -> str:
    return f"sum(rate(isotune_{counter}[$__rate_interval]))"


def _by_replica(series: str) -> Queries:
    """Limits are per pod, and a sum or a maximum would hide which one is near its own."""
    return {"{{instance}}": f"max by (instance) ({series})"}


def _quantile(share: float) -> str:
    buckets = "sum by (le) (rate(isotune_reconcile_duration_seconds_bucket[$__rate_interval]))"
    return f"histogram_quantile({share}, {buckets})"


def dashboard() -> Dashboard:
    health = number(
        "Ledger",
        "Whether it can take trials. It is Failing if any of the operator's replicas says so.",
        "none",
        "min(isotune_ledger_up)",
    )
    room = number(
        "Ledger's room",
        "The share of its volume that is left. PostgreSQL doesn't tell.",
        "percentunit",
        "min(isotune_ledger_free_bytes / isotune_ledger_capacity_bytes)",
    )
    reconciles = lines(
        "Reconciles",
        "Passes over runs. A pass that fails is tried again; the operator's log says why.",
        "ops",
        {
            "passes": _rate("reconcile_duration_seconds_count"),
            "failed": _rate("reconcile_errors_total"),
        },
    )
    phases = counts(
        "Runs by phase",
        "Of the chosen runs, stacked.",
        {
            "{{phase}}": "sum by (phase) "
            f"(max by (namespace, run, phase) (isotune_run_phase{{{CHOSEN}}}))"
        },
    )
    errors = lines(
        "Ledger's errors",
        "Operations that the database failed, over all replicas. Runners keep their trials and "
        "try again.",
        "ops",
        {"errors": _rate("ledger_errors_total")},
    )
    panels = [
        coloured(health, "red", 1, "green").mappings([ValueMap(options=_UP_OR_DOWN)]),
        coloured(room, "red", 0.1, "green").mappings([SpecialValueMap(options=_UNKNOWN)]),
        number(
            "Trials",
            "Of the chosen runs.",
            "short",
            f"sum(max by (namespace, run, outcome) (isotune_trials_total{{{CHOSEN}}}))",
        ),
        number(
            "Uptime",
            "Since the operator's newest replica started. Runs go on across a restart.",
            "s",
            "time() - max(isotune_process_start_time_seconds)",
        ),
        with_colours(reconciles, {"failed": "red"}).min(0).axis_soft_max(1),
        lines(
            "Time of a pass",
            "It is mostly waiting for the API server and the ledger.",
            "s",
            {"median": _quantile(0.5), "99th percentile": _quantile(0.99)},
        ).min(0),
        counts(
            "Queue",
            "Runs that wait for a pass. If it stays above zero, status lags.",
            {"runs": "max(isotune_reconcile_queue_depth)"},
        ),
        with_colours(stacked(phases), _PHASE_COLOURS),
        lines(
            "Ledger's size",
            "What it holds, deleted runs included until the chart's retention has passed.",
            "bytes",
            {"size": "max(isotune_ledger_size_bytes)"},
        ).min(0),
        with_colours(errors, {"errors": "red"}).min(0).axis_soft_max(1),
        lines(
            "CPU",
            "Of each of the operator's replicas. 100% is one core.",
            "percentunit",
            _by_replica("rate(isotune_process_cpu_seconds_total[$__rate_interval])"),
        ).min(0),
        lines(
            "Memory",
            "Resident in each of the operator's replicas. The value operator.resources limits it.",
            "bytes",
            _by_replica("isotune_process_resident_memory_bytes"),
        ).min(0),
    ]
    return framed("Operator", "The controller, the ledger and their processes.", panels)
