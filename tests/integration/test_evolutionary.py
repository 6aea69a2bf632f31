"""The search, by ask and tell. Costs are made up from the tiles, so no test reads a clock."""

import json
import math
import os
import statistics
import subprocess
import sys

import pytest

from isotune.schema.trial import Candidate
from isotune_runner.workloads.tvm.scheduling import decision_search, evolutionary, recipes, transfer
from isotune_runner.workloads.tvm.scheduling.evolutionary import Evolutionary
from isotune_runner.workloads.tvm.scheduling.plans import Plans
from isotune_runner.workloads.tvm.scheduling.tiling_rules import CpuRules, Stage
from tests.support.tvm_rig import cases

MATMUL = {"operator": "matmul", "shapes": [[128, 128], [128, 128]]}

# Like a runner: loads once, then forks, and only then searches.
OTHER_RUNNER = f"""
import json, os, sys
from tests.support.tvm_rig import cases

workload = cases.load(cases.CPU, **{MATMUL})
cases.load(cases.SM_80, operator="matmul", dtype="float16")
cases.load_function(cases.CPU, "tensors")
threads = len(os.listdir("/proc/self/task"))
if child := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
candidates = [workload.default(), *cases.searched(workload, 40, seed=2**200)]
print(json.dumps({{
    "threads": threads,
    "intrinsics": [name for name in sys.modules if "s_tir.tensor_intrin" in name],
    "candidates": [each.to_json() for each in candidates],
}}))
"""


@pytest.fixture(scope="module")
def workload():
    return cases.load(cases.CPU, **MATMUL)


@pytest.fixture(scope="module")
def other_runner(pytestconfig):
    # NumPy's own pool of threads is the runner's to size.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", OTHER_RUNNER]
    return json.loads(subprocess.check_output(command, cwd=pytestconfig.rootpath, env=environment))


@pytest.fixture(scope="module")
def foreign(other_runner):
    return [Candidate.model_validate(each) for each in other_runner["candidates"]]


@pytest.fixture(params=["planned", "evolved"])
def either_way(request, monkeypatch):
    if request.param == "evolved":
        monkeypatch.setattr(evolutionary, "_PLANNED_TRIALS", 0)


def width(candidate):
    """Of the innermost loop, which is the one that is vectorized."""
    return candidate.parameters["out.tile1"][-1]


def keys(candidates):
    return [each.key for each in candidates]


def test_loading_starts_no_thread_and_skips_the_slow_import(other_runner):
    assert other_runner["threads"] == 1
    assert other_runner["intrinsics"] == []


def test_candidates_are_the_same_in_another_process(workload, foreign):
    assert foreign == [workload.default(), *cases.searched(workload, 40, seed=2**200)]


def test_neighbouring_seeds_differ(workload):
    first, second = (keys(cases.searched(workload, 4, seed)) for seed in (0, 1))
    assert set(first).isdisjoint(second)


def test_it_learns_from_another_runners_trials(workload, foreign, either_way):
    def widths_after(cost):
        search = Evolutionary(workload, 5, threads=1)
        search.tell([(foreign[0], 1.0), *((each, cost(each)) for each in foreign[1:])])
        return statistics.median(width(each) for each in search.ask(8))

    wide_is_fast = widths_after(lambda each: 0.01 / width(each))
    narrow_is_fast = widths_after(lambda each: 0.01 * width(each))
    assert wide_is_fast >= 8 * narrow_is_fast


def test_the_model_steers_as_soon_as_eight_trials_are_timed(workload, foreign, either_way):
    def asked_after(count, cost):
        search = Evolutionary(workload, 5, threads=1)
        search.tell([(each, cost(width(each))) for each in foreign[1 : count + 1]])
        return keys(search.ask(4))

    assert asked_after(7, float) == asked_after(7, lambda wide: 1 / wide)
    assert asked_after(8, float) != asked_after(8, lambda wide: 1 / wide)


def test_it_never_repeats_what_it_was_told_or_gave_out(workload, foreign, either_way):
    # With the other runner's seed, it would draw the very same candidates.
    search = Evolutionary(workload, 2**200, threads=2)
    search.tell([(each, None) for each in foreign[:20]])
    asked = search.ask(40)
    search.tell([(each, 1 / width(each)) for each in asked[:12] + foreign[20:]])
    for count in (2, 3, 8):
        asked += search.ask(count)
    assert len(set(keys(asked))) == 53
    assert set(keys(asked[:40])).isdisjoint(keys(foreign[:20]))
    assert set(keys(asked[40:])).isdisjoint(keys(foreign))


def test_failures_and_unreadable_recipes_do_not_stop_it(workload, foreign, caplog, monkeypatch):
    search = Evolutionary(workload, 1, threads=1)
    search.tell([(each, None) for each in foreign[1:5]])
    search.tell([(each, 0.001) for each in foreign[5:14]])
    search.tell([(Candidate(key="garbled", recipe="[["), 0.001)])
    assert len(search.ask(4)) == 4
    monkeypatch.setattr(evolutionary, "_PLANNED_TRIALS", 14)
    assert len(search.ask(4)) == 4
    assert "can't learn from candidate garbled" in caplog.text


@pytest.mark.parametrize("timed", [False, True])
def test_a_small_space_is_exhausted(timed):
    small = cases.load(cases.CPU, operator="matmul", shapes=[[1, 2], [2, 1]])
    search = Evolutionary(small, 0, threads=1)
    found = []
    while (more := search.ask(4)) and len(found) < 100:
        found += more
        search.tell([(each, 0.001 if timed else None) for each in more])
    assert 8 <= len(found) < 100
    assert len(set(keys([small.default(), *found]))) == len(found) + 1
    assert search.ask(4) == []


def test_parameters_show_the_decisions(workload):
    (candidate,) = cases.searched(workload, 1)
    assert set(candidate.parameters) == {"out.tile0", "out.tile1", "out.tile2", "unroll"}
    assert math.prod(candidate.parameters["out.tile2"]) == 128
    assert candidate.parameters["unroll"] in (0, 16, 64, 512)
    assert workload.default().default and not candidate.default


def test_a_plan_makes_the_schedule_that_metaschedule_makes(monkeypatch):
    shapes = [[1, 8, 16, 16], [8, 8, 3, 3]]
    conv = cases.load(cases.CPU, operator="conv2d", shapes=shapes, attributes={"padding": 1})
    monkeypatch.setattr(conv.space, "rules", CpuRules(8))  # Whatever this processor's vectors.
    plans = Plans.of(conv.space)
    opening = Evolutionary(conv, 3, threads=1).ask(8)
    monkeypatch.setattr(evolutionary, "_PLANNED_TRIALS", 0)
    drawn = Evolutionary(conv, 3, threads=1).ask(8)
    assert [recipes.key_of(plans.schedule(plans.read(each))) for each in drawn] == keys(drawn)
    assert plans.read(conv.default()) is None
    assert all(plans.near(each.parameters)[1:] == plans.read(each)[1:] for each in drawn)

    def faults(candidates):
        return sum(plans.faults(plans.read(each)) for each in candidates)

    assert faults(opening) == 0 < faults(drawn)


def test_it_prefers_schedules_with_less_code(workload, foreign, monkeypatch):
    plans = Plans.of(workload.space)

    def size():
        search = Evolutionary(workload, 5, threads=1)
        opening = search.ask(6)
        search.tell([(each, 1 / width(each)) for each in foreign[1:20]])
        return [
            sum(plans.code_size(plans.read(e)) for e in part) for part in (opening, search.ask(12))
        ]

    thrifty = size()
    monkeypatch.setattr(decision_search, "_THRIFT", 0)
    assert all(ours < blind for ours, blind in zip(thrifty, size(), strict=True))


@pytest.mark.parametrize(
    ("lanes", "rows", "width", "is_good"),
    [(16, 8, 14, True), (16, 8, 8, False), (8, 8, 8, True), (8, 8, 12, False), (8, 32, 8, False)],
)
def test_a_cpu_tile_nearly_fills_its_vectors_and_fits_in_registers(lanes, rows, width, is_good):
    stage = Stage([(1, 1, 1, rows), (1, 1, 1, width)], [])
    assert (CpuRules(lanes).faults(stage) == 0) == is_good


def test_another_runners_open_claims_send_it_elsewhere(workload, foreign):
    def asked(pending):
        search = Evolutionary(workload, 5, threads=1)
        search.tell([(each, 1 / width(each)) for each in foreign[1:20]])
        return search.ask(2, pending)

    alone = asked([])
    # As the ledger gives them. Under other keys, so that only their likeness can tell.
    claims = [Candidate(key=f"{n}", parameters=each.parameters) for n, each in enumerate(alone)]
    assert keys(asked(claims)) != keys(alone)


@pytest.mark.parametrize("device", [cases.CPU, cases.SM_80], ids=["cpu", "gpu"])
def test_a_schedule_is_carried_to_another_size(device):
    """`_carried` takes any error for a misfit, so only this shows that some fit."""
    ours, theirs = (
        cases.load(device, operator="matmul", shapes=[[rows, 128], [128, 128]])
        for rows in (128, 192)
    )
    winners = cases.searched(ours, 6)
    carried = [transfer._carried(each, theirs.space) for each in winners]
    fitting = [(one, other) for one, other in zip(winners, carried, strict=True) if other]
    assert len(fitting) >= 3
    for winner, made in fitting:
        assert math.prod(made.parameters["out.tile0"]) == 192
        assert made.parameters["out.tile1"] == winner.parameters["out.tile1"]
        recipes.replay(made, theirs.space.module)


def test_gpu_schedules_begin_with_sound_tiles_and_huge_ones_are_refused():
    workload = cases.load(cases.SM_90, operator="matmul", shapes=[[1024, 1024]] * 2)
    for each in cases.searched(workload, 6):
        rows, columns = (each.parameters[f"out.tile{n}"] for n in range(2))
        assert rows[2] * columns[2] in range(64, 513, 32)
        assert math.prod([*rows[3:], *columns[3:], rows[1], columns[1]]) <= 64

    def with_sums(side):
        tile = (1024 // (8 * side), 1, 8, 1, side)
        return Plans.of(workload.space).schedule((0, tile, tile, (256, 1, 4), 0, 0, 0))

    assert with_sums(16)
    assert not with_sums(32)
