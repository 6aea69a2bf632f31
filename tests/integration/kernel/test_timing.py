"""Real kernels through the timer, the guard and the finals. Their lengths differ widely."""

import pytest

from isotune_runner.devices import host
from isotune_runner.errors import NotExclusive
from tests.support.intruder import intruder
from tests.support.kernel_manifests import array, kernel, scalar

CORE = host.allowed_cores()[-1]
SPIN = "for (long i = 0; i < steps; i++) state = (state ^ (state >> 9)) * 6364136223846793005UL;"
SOURCES = {
    "c": f"""#include <stdlib.h>
    void f(int* count, long steps) {{
      static int calls;
      volatile unsigned long state = 1;
      if (*count != 5 || ++calls == DIES_AT) abort();
      {SPIN}
      ++*count;
    }}""",
    "opencl": f"""__kernel void f(__global int* count, long steps) {{
      volatile ulong state = 1;
      {SPIN}
      ++*count;
    }}""",
}
LONG = 20_000_000
"""Steps that outlast any time slice."""


def spin(language="c", isolation=None, **measurement):
    count = array("count", [1], "int32", role="inout", fill=5, expect="count + 1")
    fields = {"grid": [1], "block": [1]} if language == "opencl" else {}
    values = {"STEPS": [50_000], "DIES_AT": [0]}
    spec = {"measurement": {"maxSamples": 6} | measurement}
    spec |= {"isolation": isolation} if isolation else {}
    arguments = count, scalar("steps", "STEPS", "int64")
    return kernel(
        SOURCES[language], *arguments, language=language, values=values, spec=spec, **fields
    )


@pytest.mark.parametrize("language", SOURCES)
def test_the_finals_rank_kernels_of_known_lengths(rig, language):
    rig.start(spin(language), CORE)
    field = [rig.candidate(STEPS=steps) for steps in (100_000, 10_000)]
    standings = rig.finals(*field, rig.candidate(STEPS=400_000, default=True))
    assert [each.tied_with_best for each in standings] == [False, True, False]
    middle, fastest, slowest = (each.result for each in standings)
    assert fastest.value < middle.value < slowest.value and slowest.low


def test_finalists_that_fail_are_dropped_and_the_rest_are_ranked(rig):
    rig.start(spin(), CORE)
    faults = [{"DIES_AT": 1}, {"DIES_AT": 9}, {"DIES_AT": "absent"}, {}]
    standings = rig.finals(*(rig.candidate(**each) for each in faults))
    outcomes = [each.result.outcome for each in standings]
    assert outcomes == ["Crashed", "Crashed", "BuildFailed", "Measured"]
    assert standings[-1].tied_with_best


def test_finalists_may_have_different_shapes(rig):
    source = "void f(int* xs) { for (int i = 0; i < SIZE; i++) xs[i]++; }"
    xs = array("xs", ["SIZE"], "int32", role="inout", expect="xs + 1")
    rig.start(kernel(source, xs, values={"SIZE": [8]}), CORE)
    standings = rig.finals(rig.candidate(SIZE=200_000), rig.candidate())
    assert [(each.result.outcome, each.tied_with_best) for each in standings] == [
        ("Measured", False),
        ("Measured", True),
    ]


def test_a_hopeless_candidate_is_pruned_and_keeps_its_value(rig):
    rig.start(spin(prune=True), CORE)
    best = rig.attempt(STEPS=1000)
    # Only a clean sample prunes, and a loaded machine may allow none for a while.
    tries = (rig.attempt(STEPS=100_000 + more) for more in range(20))
    pruned = next(each for each in tries if each.outcome == "Pruned")
    assert pruned.value > best.value and len(pruned.samples) < 3
    assert rig.try_out(rig.candidate(STEPS=200_000, default=True)).outcome == "Measured"


def test_the_fastest_candidate_is_not_pruned_for_touching_new_memory(rig):
    source = f"""#include <sys/mman.h>
    static _Alignas(4096) volatile char scratch[BYTES];
    void f(int* xs) {{
      volatile unsigned long state = 1, steps = STEPS;
      if (!scratch[0]) {{
        madvise((void*)scratch, BYTES, MADV_NOHUGEPAGE);
        for (long at = 0; at < BYTES; at += 4096) scratch[at] = 1;
      }}
      {SPIN}
    }}"""
    spec = {"measurement": {"maxSamples": 6, "prune": True}}
    values = {"STEPS": [100_000], "BYTES": [1]}
    rig.start(kernel(source, array("xs", dtype="int32"), values=values, spec=spec), CORE)
    assert rig.attempt().outcome == "Measured"
    assert rig.attempt(STEPS=10_000, BYTES=2**28).outcome == "Measured"


def test_a_best_that_dies_while_timed_again_is_not_the_candidates_fault(rig, tmp_path):
    source = f"""#include <unistd.h>
    void f(int* xs) {{
      volatile unsigned long state = 1, steps = STEPS;
      if (STEPS == 100000 && !access("{tmp_path}/doom", F_OK)) __builtin_trap();
      {SPIN}
    }}"""
    spec = {"measurement": {"maxSamples": 6, "prune": True}}
    rig.start(kernel(source, array("xs", dtype="int32"), values={"STEPS": [1]}, spec=spec), CORE)
    assert rig.attempt(STEPS=100_000).outcome == "Measured"
    (tmp_path / "doom").touch()
    assert rig.attempt(STEPS=160_000).outcome in ("Measured", "Pruned")


@pytest.mark.parametrize("team", ["threads", "children"])
def test_a_candidates_own_team_is_no_stranger(rig, team):
    source = f"""#include <sys/wait.h>
    #include <unistd.h>
    static void work(void) {{ volatile unsigned long state = 1, steps = 50000; {SPIN} }}
    void threads(int* xs) {{ _Pragma("omp parallel num_threads(4)") work(); }}
    void children(int* xs) {{ int child = fork(); work(); child ? wait(0) : (_exit(0), 0); }}"""
    fields = {"name": team, "compilerOptions": ["-fopenmp"]}
    rig.start(kernel(source, array("xs", dtype="int32"), **fields), CORE)
    # They keep each other waiting in every sample. A loaded machine disturbs only most.
    assert any(rig.attempt().isolation.verdict == "Clean" for _ in range(30))


@pytest.mark.parametrize("language", SOURCES)
@pytest.mark.parametrize("setting", [{"cache": "cold"}, {"clock": "wall", "warmup": "0.05s"}])
def test_other_ways_of_timing_restore_arguments_too(rig, language, setting):
    result = rig.start(spin(language, maxSamples=2, **setting), CORE).attempt()
    assert (result.outcome, len(result.samples)) == ("Measured", 2), result.message


@pytest.mark.parametrize("language", SOURCES)
def test_report_labels_a_timing_taken_beside_another_program(rig, language):
    rig.start(spin(language), CORE)
    with intruder(CORE):
        result = rig.attempt(STEPS=LONG)
    assert (result.outcome, result.isolation.verdict) == ("Measured", "Disturbed")
    assert f"another process kept the candidate off core {CORE}" in result.isolation.reason
    assert result.isolation.evidence["runQueueWait"] > 0.01


def test_strict_counts_nothing_beside_another_program_and_names_one(rig):
    rig.start(spin(isolation={"policy": "Strict", "timeout": "1s"}), CORE)
    with intruder(CORE), pytest.raises(NotExclusive, match=r"\(pid \d+\) takes \d+% of core"):
        rig.attempt(STEPS=LONG)
