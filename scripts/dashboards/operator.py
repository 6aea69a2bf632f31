"""Whether the controller keeps up, and the ledger works and has room."""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.models.dashboard import ValueMap, ValueMappingResult

from scripts.dashboards.frame import CHOSEN, framed
from scripts.dashboards.panels import coloured, lines, number

_UP_OR_DOWN = {"1": ValueMappingResult(text="Working"), "0": ValueMappingResult(text="Failing")}


def _rate(counter: str) -> str:
    return f"sum(rate(isotune_{counter}[$__rate_interval]))"


def _quantile(share: float) -> str:
    buckets = "sum by (le) (rate(isotune_reconcile_duration_seconds_bucket[$__rate_interval]))"
    return f"histogram_quantile({share}, {buckets})"


def dashboard() -> Dashboard:
    health = number("Ledger", "Whether it can take trials.", "none", "min(isotune_ledger_up)")
    room = number(
        "Ledger's room",
        "The share of its volume that is left. PostgreSQL doesn't tell.",
        "percentunit",
        "min(isotune_ledger_free_bytes / isotune_ledger_capacity_bytes)",
    )
    panels = [
        coloured(health, "red", 1, "green").mappings([ValueMap(options=_UP_OR_DOWN)]),
        coloured(room, "red", 0.1, "green").no_value("Unknown"),
        number(
            "Trials",
            "Of the chosen runs.",
            "short",
            f"sum(max by (namespace, run, outcome) (isotune_trials_total{{{CHOSEN}}}))",
        ),
        number(
            "Uptime",
            "Since the operator's process started. Runs go on across a restart.",
            "s",
            "time() - max(isotune_process_start_time_seconds)",
        ),
        lines(
            "Reconciles",
            "Passes over runs. A pass that fails is tried again; the operator's log says why.",
            "ops",
            {
                "passes": _rate("reconcile_duration_seconds_count"),
                "failed": _rate("reconcile_errors_total"),
            },
        ).min(0),
        lines(
            "Time of a pass",
            "It is mostly waiting for the API server and the ledger.",
            "s",
            {"median": _quantile(0.5), "99th percentile": _quantile(0.99)},
        ).min(0),
        lines(
            "Queue",
            "Runs that wait for a pass. If it stays above zero, status lags.",
            "short",
            {"runs": "max(isotune_reconcile_queue_depth)"},
        ).min(0),
        lines(
            "Runs by phase",
            "Of the chosen runs.",
            "short",
            {
                "{{phase}}": "sum by (phase) "
                f"(max by (namespace, run, phase) (isotune_run_phase{{{CHOSEN}}}))"
            },
        ).min(0),
        lines(
            "Ledger's size",
            "What it holds, deleted runs included until the chart's retention has passed.",
            "bytes",
            {"size": "max(isotune_ledger_size_bytes)"},
        ).min(0),
        lines(
            "Ledger's errors",
            "Operations that the database failed. Runners keep their trials and try again.",
            "ops",
            {"errors": _rate("ledger_errors_total")},
        ).min(0),
        lines(
            "CPU",
            "Of the operator's process. 100% is one core.",
            "percentunit",
            {"CPU": _rate("process_cpu_seconds_total")},
        ).min(0),
        lines(
            "Memory",
            "Resident in the operator's process. Its limit is in the value operator.resources.",
            "bytes",
            {"resident": "max(isotune_process_resident_memory_bytes)"},
        ).min(0),
    ]
    return framed("Operator", "The controller, the ledger and their process.", panels)
