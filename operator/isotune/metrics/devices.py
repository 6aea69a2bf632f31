"""A device's series. They end soon after its run lets it go, so no old reading passes for new."""

from collections.abc import Callable, Iterable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from isotune.ledger.activity import DeviceActivity
from isotune.metrics.runs import RUN, Observed

_LABELS = (*RUN, "device", "node", "model")
# Long enough for a scrape to see the last values of the shortest run.
_LINGER_SECONDS = 300
# Runners choose these texts.
_LONGEST_LABEL = 128

_Family = type[CounterMetricFamily] | type[GaugeMetricFamily]
_SERIES: list[tuple[_Family, str, str, Callable[[DeviceActivity], float | None]]] = [
    (
        CounterMetricFamily,
        "isotune_device_held_seconds_total",
        "Time for which the run has held the device.",
        lambda each: each.spent.total,
    ),
    (
        CounterMetricFamily,
        "isotune_device_busy_seconds_total",
        "Time with a candidate on the device.",
        lambda each: each.spent.timing,
    ),
    (
        CounterMetricFamily,
        "isotune_device_timings_total",
        "Trials that were timed on the device.",
        lambda each: each.timed,
    ),
    (
        CounterMetricFamily,
        "isotune_device_disturbed_timings_total",
        "Timings with the verdict `Disturbed`.",
        lambda each: each.disturbed,
    ),
    (
        CounterMetricFamily,
        "isotune_device_throttled_timings_total",
        "Timings during which heat or power held a GPU's clock down, or a CPU limit struck.",
        lambda each: each.throttled,
    ),
    (
        GaugeMetricFamily,
        "isotune_device_waiting_for_quiet",
        "1 while the runner waits for someone else to leave the device, else 0.",
        lambda each: each.waiting,
    ),
    (
        GaugeMetricFamily,
        "isotune_device_clock_hertz",
        "The multiprocessors' lowest clock during the latest timing. From NVML.",
        lambda each: each.megahertz and each.megahertz * 1e6,
    ),
    (
        GaugeMetricFamily,
        "isotune_device_temperature_celsius",
        "Temperature at the end of the latest timing. From NVML.",
        lambda each: each.celsius,
    ),
    (
        GaugeMetricFamily,
        "isotune_device_power_watts",
        "Power drawn at the end of the latest timing. From NVML.",
        lambda each: each.watts,
    ),
]


def in_use(runs: Iterable[Observed], now: float) -> Iterator[Metric]:
    devices = {
        (*run.labels, *_labels(each)): each
        for run in runs
        for each in (run.activity.devices if run.activity else ())
        if now < max(each.leased_until, each.progressed_at + _LINGER_SECONDS)
    }
    for kind, name, meaning, read in _SERIES:
        family = kind(name, meaning, labels=_LABELS)
        for labels, each in devices.items():
            if (value := read(each)) is not None:
                family.add_metric(labels, value)
        yield family


def _labels(each: DeviceActivity) -> Iterator[str]:
    return (text[:_LONGEST_LABEL] for text in (each.device.id, each.node, each.device.model))
