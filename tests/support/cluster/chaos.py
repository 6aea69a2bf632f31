"""Several runs under faults, in an order that CHAOS_SEED decides, and what must hold afterwards."""

import contextlib
import os
import random
import time
from collections import Counter

import psutil
import pytest

from isotune.ledger.runners import LEASE_SECONDS
from tests.support.cluster.faults import Faults
from tests.support.runs import manifest

SEED = int(os.environ.get("CHAOS_SEED", "1"))
# Each run's device and budget. The node has room for three of these four runners.
SHAPES = {"pair": ("cuda", 2, 60), "core": ("cpu", 1, 20), "late": ("cuda", 1, 20)}
# The loss is random, so a trial that was lost and made again would not match its receipt.
PROGRAM = """sleep 0.3; echo "{{\\"loss\\": $(shuf -i 1000-9999 -n 1)}}" """
CUT_SECONDS = LEASE_SECONDS + 4
FATAL = 4
TAKES_ITS_POD_DOWN = f"if [ {{x}} = {FATAL} ]; then kill -TERM 1; sleep 600; fi; "


class Chaos:
    def __init__(self, runs, receipts):
        self.runs, self.receipts = runs, receipts
        self.faults = Faults(runs.cluster, runs.namespace)
        self.random = random.Random(SEED)
        self.budgets, self.latest, self.cut_until = {}, {}, {}

    def start(self, shape, prelude=""):
        kind, count, budget = SHAPES[shape]
        run = manifest(
            name := f"{shape}{len(self.budgets)}",
            workload={"command": {"args": ["sh", "-c", prelude + PROGRAM]}},
            space={"parameters": [{"name": "x", "min": 1, "max": 5000}]},
            objective={"metric": "loss"},
            device={"kind": kind, "count": count},
            measurement={"requireDevice": False},
            search={"maxTrials": budget, "strategy": "grid"},
            runner={"resources": {"limits": {"memory": "1Gi"}}},
        )
        self.runs.cluster.eventually(lambda: self.runs.apply(run), timeout=180)
        self.budgets[name], self.latest[shape] = budget, name
        return name

    def phases(self):
        self.faults.mend_the_service()
        found = self.runs.cluster.get("trun", namespace=self.runs.namespace)["items"]
        statuses = {each["metadata"]["name"]: each.get("status", {}) for each in found}
        if failed := {k: v for k, v in statuses.items() if v.get("phase") == "Failed"}:
            pytest.fail(f"with seed {SEED}: {failed}")
        return {name: status.get("phase") for name, status in statuses.items()}

    def keep_two_runs_going(self):
        phases = self.phases()
        ended = [shape for shape, name in self.latest.items() if phases[name] == "Succeeded"]
        for shape in ended[: max(0, len(ended) - 1)]:
            self.start(shape)
        return True

    def strike_a_runner(self, kind):
        """Only one that has made a trial: a run whose runners all die first is meant to fail."""
        self.keep_two_runs_going()
        receipts, runners = self.receipts.by_pod(), self.faults.runners()
        # One that is cut off is left alone, so that it does outlast its lease.
        spared = {pod for pod, end in self.cut_until.items() if end > time.monotonic()}
        working = sorted(pod for pod in runners if receipts.get(pod) and pod not in spared)
        if not working:
            return None
        pod = self.random.choice(working)
        with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError):
            if kind == "kill runner":
                runners[pod].kill()
            elif kind == "evict":
                self.faults.evict(pod)
            else:
                self.faults.cut_off(runners[pod], CUT_SECONDS, self.random.random() < 0.5)
                self.cut_until[pod] = time.monotonic() + CUT_SECONDS
            return pod
        return None

    def strike(self, kind):
        eventually = self.runs.cluster.eventually
        eventually(self.keep_two_runs_going, timeout=180)
        if kind == "kill operator":
            return self.faults.kill_operator()
        if kind == "restart API server":
            return self.faults.restart_api_server()
        return eventually(lambda: self.strike_a_runner(kind), timeout=300, interval=1)


def inflict(chaos, kinds, count):
    """Each round of faults holds all of `kinds`. With -s, each is printed as it is made."""
    cluster, started, dealer = chaos.runs.cluster, time.monotonic(), random.Random(SEED)
    chaos.start("pair")
    chaos.poisoned = chaos.start("core", TAKES_ITS_POD_DOWN)
    cluster.eventually(lambda: any(chaos.receipts.by_pod().values()), timeout=180)
    chaos.start("late")
    order = [kind for _ in range(count) for kind in dealer.sample(kinds, len(kinds))]
    for number, kind in enumerate(order[:count], 1):
        victim = chaos.strike(kind)
        print(f"{time.monotonic() - started:4.0f} s, fault {number}: {kind} {victim or ''}")
        time.sleep(chaos.random.uniform(0.2, 2))


def check(chaos):
    runs, cluster = chaos.runs, chaos.runs.cluster
    cluster.eventually(lambda: set(chaos.phases().values()) == {"Succeeded"}, 600, interval=1)
    cluster.eventually(lambda: all(pods_have_ended(runs, name) for name in chaos.budgets), 120)
    assert cluster.eventually(lambda: runs.held_devices() == {})

    receipts = chaos.receipts.by_pod()
    for name, budget in chaos.budgets.items():
        trials = cluster.eventually(lambda name=name: runs.trials(name))
        assert [each["number"] for each in trials] == list(range(1, budget + 1))
        assert len({each["parameters"]["x"] for each in trials}) == budget

        given = [each for pod in receipts if pod.startswith(f"{name}-") for each in receipts[pod]]
        assert len(dict(given)) == len(given) > budget / 2
        assert set(given) <= {(each["number"], each["value"]) for each in trials}

        failed = {each["parameters"]["x"]: each for each in trials if each["value"] is None}
        assert all("two runners died" in each["message"] for each in failed.values()), failed
        assert FATAL in failed or name != chaos.poisoned
        status_and_metrics_agree(runs, name, trials)
    print(f"{len(chaos.budgets)} runs and {sum(chaos.budgets.values())} trials checked")

    runs.kubectl("delete", "trun", "--all")
    assert cluster.eventually(lambda: not cluster.get("pods", None, runs.namespace)["items"], 120)


def pods_have_ended(runs, name):
    return {pod["status"]["phase"] for pod in runs.pods(name)} <= {"Succeeded", "Failed"}


def status_and_metrics_agree(runs, name, trials):
    outcomes = Counter(each["outcome"] for each in trials)
    best = min(each["value"] for each in trials if each["value"] is not None)
    status = runs.status(name)
    assert (status["trials"]["total"], status["trials"]["byOutcome"]) == (len(trials), outcomes)
    assert status["best"]["value"] == best

    def scraped(metric, label):
        found = runs.cluster.prometheus(f'{metric}{{namespace="{runs.namespace}",run="{name}"}}')
        return {each["metric"][label]: float(each["value"][1]) for each in found}

    # Counters take a zero for a missing key.
    runs.cluster.eventually(lambda: Counter(scraped("isotune_trials_total", "outcome")) == outcomes)
    runs.cluster.eventually(lambda: scraped("isotune_best_value", "metric") == {"loss": best})
