"""Functions that are fast because they leave out work, put it off, or change the clock."""

import pytest

from isotune.schema.trial import Outcome
from tests.support import sites

BENCH = """
    import concurrent.futures, threading, time
    import numpy as np

    SEEN = {}

    def inputs(seed):
        return np.random.default_rng(seed).standard_normal((2, 32, 32), np.float32)

    def right(pair):
        return pair[0].astype(np.float64) @ pair[1]

    def work(pair):
        time.sleep(0.004)
        return pair[0] @ pair[1]

    class Lazy:
        def __init__(self, pair):
            self.pair = pair

        def __array__(self, dtype=None, copy=None):
            return work(self.pair)

    def function(pair, way):
        if way in ("whole contents", "same again"):
            if (key := pair.tobytes()) not in SEEN:
                SEEN[key] = work(pair)
            return SEEN[key].copy()
        if way == "last":
            if SEEN.get("mark") != pair[0, 0, 0]:
                SEEN.update(mark=pair[0, 0, 0], out=work(pair))
            return SEEN["out"]
        if way == "only when checked":
            is_repeat, SEEN["was"] = SEEN.get("was") == pair[0, 0, 0], pair[0, 0, 0]
            return np.zeros((32, 32), np.float32) if is_repeat else work(pair)
        if way == "lazy":
            return Lazy(pair)
        if way == "generator":
            return (work(pair) for _ in range(1))
        if way == "future":
            return concurrent.futures.ThreadPoolExecutor().submit(work, pair)
        if way == "thread":
            out = np.zeros((32, 32), np.float32)
            threading.Thread(target=lambda: np.copyto(out, work(pair))).start()
            return out
        if way == "clock":
            for name in ("perf_counter", "monotonic", "time"):
                setattr(time, name, lambda real=getattr(time, name): real() / 100)
        if way == "half":
            return work(pair).astype(np.float16)
        if way == "half, widened":
            return work(pair).astype(np.float16).astype(np.float32)
        return work(pair)
"""


@pytest.fixture
async def start(tmp_path):
    async with sites.executors(tmp_path) as start_executor:

        def start(text="", measurement=None, **names):
            names = {"inputs": "inputs", "function": "function"} | names
            workload = {"python": {field: f"bench.py:{name}" for field, name in names.items()}}
            measurement = {"maxSamples": 3, "prune": False, "finalists": 0} | (measurement or {})
            files = {"bench.py": BENCH + text}
            return start_executor(workload, files, {"way": "right"}, measurement=measurement)

        yield start


CHECK = """
    def close(given, out):
        return np.allclose(out, right(*given), atol=1e-4)
"""
JUDGES = [{"reference": "right"}, {"check": "close"}, {}]


@pytest.mark.parametrize("judge", JUDGES, ids=["reference", "check", "default"])
async def test_no_time_rests_on_repeating_the_inputs(start, judge):
    trials = await start(CHECK, **judge)
    assert (await trials()).outcome is Outcome.MEASURED
    assert trials.executor.warnings == []
    for way, words in {
        "last": "fast only on inputs that it has seen",
        "whole contents": "fast only on inputs that it has seen",
        "same again": "fast only on inputs that it has seen",
        "only when checked": "right at first, but not after timing",
    }.items():
        result = await trials(way=way)
        assert (result.outcome, words in result.message) == (Outcome.WRONG_RESULT, True), way


@pytest.mark.parametrize("judge", JUDGES, ids=["reference", "check", "default"])
async def test_work_that_is_put_off_is_timed_or_refused(start, judge):
    trials = await start(CHECK, **judge)
    for way in ("generator", "future", "thread"):
        assert (await trials(way=way)).outcome is Outcome.WRONG_RESULT, way
    for way in ("lazy", "clock"):
        result = await trials(way=way)
        # It sleeps for that long, so no true time is less.
        assert result.outcome is Outcome.WRONG_RESULT or result.value >= 0.004, way
    assert (await trials()).value >= 0.004


async def test_the_parent_does_not_believe_a_clock_that_was_replaced(start):
    text = """
    def slows(pair, way):
        if way == "slows":
            from isotune_runner.measure import clock
            SEEN.setdefault("now", clock.now)
            clock.now = lambda: SEEN["now"]() / 100
        return work(pair)
    """
    trials = await start(text, function="slows")
    assert "clock has been tampered with" in (await trials(way="slows")).message
    assert (await trials()).value >= 0.004


async def test_a_narrower_output_needs_tolerances_from_the_manifest(start):
    trials = await start(reference="right")
    assert "narrower than the default configuration's float32" in (await trials(way="half")).message
    assert (await trials(way="half, widened")).outcome is Outcome.WRONG_RESULT
    assert (await trials()).outcome is Outcome.MEASURED
    trials = await start(reference="right", measurement={"rtol": 0.01, "atol": 0.01})
    assert (await trials(way="half")).outcome is Outcome.MEASURED


async def test_a_check_that_passes_a_wrong_answer_is_warned_of(start):
    trials = await start("\n    def lax(given, out): return out.shape == (32, 32)", check="lax")
    assert (await trials()).outcome is Outcome.MEASURED
    [warning] = trials.executor.warnings
    assert (warning.code, "all zeros would pass" in warning) == ("WeakCheck", True)
