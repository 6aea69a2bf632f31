"""What must not grow with a run's trials, and what calls that share a commit are promised."""

import asyncio
import gzip
import json
import threading
import tracemalloc

import pytest
from sqlalchemy import Engine, event

from isotune.ledger import runs, trials
from isotune.ledger.database import Ledger, Refused, StorageError
from isotune.metrics.collector import Metrics
from isotune.protocol.messages import Report
from isotune.results.status import Placement, status_of
from isotune.runs.export import export
from isotune.schema.trial import Trial
from isotune.terminal.printing import show_json, show_json_list
from tests.support.runs import START, UID, Scene, result, tuning_run


def series(metrics):
    families = metrics.registry.collect()
    return {(each.name, *each.labels.values()) for family in families for each in family.samples}


def test_series_follow_live_runs_and_never_trials(tmp_path):
    scene, metrics = Scene(tmp_path, budget=1000), Metrics(int)
    who, idle = scene.join("a"), series(metrics)

    def after(numbers, runs):
        for n in numbers:
            scene.try_out(who, str(n), 1 / n if n % 2 else None, {"x": n}, message=f"error {n}")
        status = status_of(scene.summary(), Placement(1), None, START)
        for name in runs:
            metrics.record(name, "team", name, status)
        return series(metrics) - idle

    one = after(range(1, 5), "a")
    assert one and after(range(5, 100), "a") == one
    assert len(after([], "abc")) == 3 * len(one)
    for name in "abc":
        metrics.forget(name)
    assert series(metrics) == idle


class Generated:
    def __init__(self, count):
        self._count, self._result = count, dict(result(1.0, samples=[1.0] * 20))

    def run(self, name):
        return tuning_run(name)

    def trials(self, run):
        for n in range(1, self._count + 1):
            # Not as keywords: Python 3.11 keeps up to 2,000 spent tuples of exactly 20 names.
            own = {"number": n, "key": str(n), "parameters": {"x": n}, "device": "d"}
            yield Trial.model_validate(own | self._result)


@pytest.mark.parametrize("format", ["json", "csv", "t4"])
def test_an_export_holds_no_more_for_more_trials(tmp_path, format):
    def peak(count):
        tracemalloc.start()
        try:
            export(Generated(count), "run", format, str(tmp_path / "out.gz"))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200) + 100_000 > peak(2000)
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()).count(b"Measured") == 2000


@pytest.mark.parametrize("items", [[], [{"a": [1, {}]}], [{"a": "b\n\nc"}, 2, []]])
def test_a_streamed_list_prints_as_a_whole_one(capsys, items):
    show_json(items)
    whole = capsys.readouterr().out
    show_json_list(iter(items))
    assert capsys.readouterr().out == whole == json.dumps(items, indent=2) + "\n"


async def together(ledger, *calls):
    """Makes the calls wait behind another, so that they share a commit."""
    started, go = threading.Event(), threading.Event()
    first = asyncio.ensure_future(ledger.call(lambda _: started.set() or go.wait()))
    await asyncio.to_thread(started.wait)
    rest = asyncio.gather(*(ledger.call(*each) for each in calls), return_exceptions=True)
    await asyncio.sleep(0)
    go.set()
    await first
    return await rest


@pytest.fixture
def commits():
    seen = []
    event.listen(Engine, "commit", note := lambda connection: seen.append(connection))
    yield seen
    event.remove(Engine, "commit", note)


async def test_waiting_reports_share_a_commit_and_are_kept_once_answered(database, commits):
    scene = Scene(database)
    scene.claim(who := scene.join("a"), "pqr")
    commits.clear()
    calls = [(trials.report, who, Report(key=key, result=result(1.0))) for key in "pqrp"]
    assert [each.number for each in await together(scene.ledger, *calls)] == [1, 2, 3, 1]
    assert len(commits) == 2
    assert [each.key for each in trials.read(Ledger(database), UID)] == list("pqr")


async def test_a_call_that_fails_leaves_no_trace_and_spares_its_company(database):
    def half_done(db):
        runs.update(db, UID, trial_count=99)
        raise Refused("no")

    scene = Scene(database)
    scene.claim(who := scene.join("a"), "pq")
    p, q = [(trials.report, who, Report(key=key, result=result(1.0))) for key in "pq"]
    unstorable = (lambda db: runs.update(db, UID, trial_count=None),)
    first, refused, failed, second = await together(scene.ledger, p, (half_done,), unstorable, q)
    assert (first.number, second.number, scene.summary().total) == (1, 2, 2)
    assert (type(refused), type(failed)) == (Refused, StorageError)
