"""How well the devices are used, and whether they are fit to time on."""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig

from scripts.dashboards.frame import CHOSEN, choice, framed
from scripts.dashboards.panels import lines

_CHOSEN = f'{CHOSEN}, node=~"$node"'
_NAME = "{{node}} {{device}}"
_SHORTER_NAMES = {
    # The name of a CPU's cores begins with their node's.
    r"^(\S+) \1/(.*)$": "$1 $2",
    # A whole UUID doesn't fit in the legend.
    r"^(\S+ GPU-\w{8})-\S+(\w{4})$": "$1…$2",
}
_IDLE = "It is also 0% while nothing is timed: see Busy share and Waiting for quiet."
_NO_NVML = "No readings: they come from NVIDIA GPUs"


def _rate(counter: str) -> str:
    return f"sum by (node, device) (rate(isotune_device_{counter}{{{_CHOSEN}}}[$__rate_interval]))"


def _share(part: str, whole: str) -> str:
    """0 where the whole is."""
    return f"{_rate(part)} / clamp_min({_rate(whole)}, 1e-9)"


def _gauge(name: str) -> str:
    return f"max by (node, device) (isotune_device_{name}{{{_CHOSEN}}})"


def dashboard() -> Dashboard:
    shares = [
        lines(
            "Busy share",
            "Of the time that a run holds the device, the share with a candidate on it. "
            "If it is low, see Time in search, build and timing on the Runs dashboard.",
            "percentunit",
            {_NAME: _share("busy_seconds_total", "held_seconds_total")},
        ),
        lines(
            "Disturbed timings",
            "The share of timings that another user of the device spoiled. " + _IDLE,
            "percentunit",
            {_NAME: _share("disturbed_timings_total", "timings_total")},
        ),
        lines(
            "Waiting for quiet",
            "The share of time that the runner waited for someone else to leave the device.",
            "percentunit",
            {
                _NAME: "max by (node, device) (avg_over_time("
                f"isotune_device_waiting_for_quiet{{{_CHOSEN}}}[$__rate_interval]))"
            },
        ),
        lines(
            "Throttled timings",
            "The share of timings during which heat or power held a GPU's clock down, or a CPU "
            "limit struck. A trial's isolation.evidence gives the cause. " + _IDLE,
            "percentunit",
            {_NAME: _share("throttled_timings_total", "timings_total")},
        ),
    ]
    readings = [
        lines(
            "Clock",
            "The multiprocessors' lowest clock during the latest timing.",
            "hertz",
            {_NAME: _gauge("clock_hertz")},
        ),
        lines(
            "Temperature",
            "At the end of the latest timing.",
            "celsius",
            {_NAME: _gauge("temperature_celsius")},
        ),
        lines("Power", "At the end of the latest timing.", "watt", {_NAME: _gauge("power_watts")}),
    ]
    renames = [
        DataTransformerConfig(id_val="renameByRegex", options={"regex": old, "renamePattern": new})
        for old, new in _SHORTER_NAMES.items()
    ]
    return framed(
        "Devices",
        "The devices that TuningRuns hold, or held in the last five minutes.",
        [
            *(each.min(0).max(1).transformations(renames) for each in shares),
            *(each.span(8).no_value(_NO_NVML).transformations(renames) for each in readings),
        ],
    ).with_variable(choice("node", f"isotune_device_held_seconds_total{{{CHOSEN}}}"))
