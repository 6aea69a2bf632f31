"""Every metric of the operator, in one registry."""

import contextlib
import time
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from isotune.ledger.activity import RunActivity
from isotune.metrics import devices, runs
from isotune.metrics.storage import Storage
from isotune.schema.status import Status


class Metrics(Collector):
    def __init__(
        self,
        queue_depth: Callable[[], int],
        clock: Callable[[], float] = time.time,
        leads: Callable[[], bool] = lambda: True,
    ) -> None:
        # By name, so that a run made again under its old name never has two sets of series.
        self._runs: dict[tuple[str, str], tuple[str, Status]] = {}
        self._names: dict[str, tuple[str, str]] = {}
        self._activities: dict[str, RunActivity] = {}
        self._clock, self._leads = clock, leads
        self.storage = Storage()
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self.registry.register(self.storage)
        ProcessCollector(namespace="isotune", registry=self.registry)
        self._passes = Histogram(
            "isotune_reconcile_duration_seconds",
            "Time taken by one pass over one run.",
            registry=self.registry,
        )
        self._errors = Counter(
            "isotune_reconcile_errors_total",
            "Passes that failed and will be tried again.",
            registry=self.registry,
        )
        Gauge(
            "isotune_reconcile_queue_depth", "Runs waiting for a pass.", registry=self.registry
        ).set_function(queue_depth)
        Gauge(
            "isotune_leader",
            "1 in the replica that reconciles, which alone has the series of runs and devices.",
            registry=self.registry,
        ).set_function(leads)

    def record(self, uid: str, namespace: str, name: str, status: Status) -> None:
        self._names[uid] = namespace, name
        self._runs[namespace, name] = uid, status

    def record_activity(self, uid: str, activity: RunActivity) -> None:
        self._activities[uid] = activity

    def forget(self, uid: str) -> None:
        self._activities.pop(uid, None)
        name = self._names.pop(uid, None)
        if name in self._runs and self._runs[name][0] == uid:
            del self._runs[name]

    def forget_all(self) -> None:
        self._runs, self._names, self._activities = {}, {}, {}

    @contextlib.contextmanager
    def reconciling(self) -> Iterator[None]:
        with self._passes.time(), self._errors.count_exceptions():
            yield

    def collect(self) -> Iterator[Metric]:
        observed = [
            runs.Observed(name, status, self._activities.get(uid))
            for name, (uid, status) in self._runs.items()
            if self._leads()
        ]
        yield from runs.results(observed)
        yield from runs.tables(observed)
        yield from runs.progress(observed)
        yield from runs.time_spent(observed)
        yield from devices.in_use(observed, self._clock())
