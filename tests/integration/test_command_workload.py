import asyncio
import json
import sys
from pathlib import Path

import pytest

from isotune.protocol.messages import Observation
from isotune.schema.trial import Candidate, Outcome
from isotune_runner.errors import NotExclusive, WorkloadError
from isotune_runner.workloads.command import executor as command
from tests.support import sites
from tests.support.intruder import intruder
from tests.support.processes import is_gone

PROGRAM = """
    import json, os, signal, subprocess, sys, time

    way, repeat = sys.argv[1], int(os.environ["ISOTUNE_REPEAT"])
    trial = os.environ["ISOTUNE_TRIAL"]

    def say(**numbers):
        print(json.dumps(numbers))

    with open("facts", "w") as file:
        facts = [sys.argv[1:], dict(os.environ), list(os.sched_getaffinity(0))]
        json.dump([*facts, os.listdir(os.environ["ISOTUNE_DIR"])], file)
    if way in ("leaves", "hangs"):
        daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
        open("daemon", "w").write(str(daemon.pid))
    if way == "hangs":
        time.sleep(600)
    if way == "floods":
        for stream in (sys.stdout, sys.stderr):
            print("{" * 20_000_000, file=stream)
    if way == "fails":
        sys.exit("no such data set")
    if way == "huge":
        bytearray(2**50)
    if way == "crashes":
        os.kill(os.getpid(), signal.SIGSEGV)
    if way == "hopeless":
        say(step=5, loss=9)
        time.sleep(600)
    if way in ("meets", "starves"):
        open(f"{way}-{trial}", "a").write("x")
        while not {"meets", "starves"} <= {name.split("-")[0] for name in os.listdir()}:
            time.sleep(0.01)
        if way == "starves" and open(f"{way}-{trial}").read() == "x":
            sys.exit("RuntimeError: CUDA out of memory")
    say(step=1, accuracy=0.5)
    if way != "silent":
        say(step=2, loss=float("nan") if way == "diverges" else 1.0 + repeat)
"""
CROWD = """
import os, resource
for _ in range(3):
    if not os.fork():
        os._exit(not sum(range(2_000_000)))
for _ in range(3):
    os.wait()
used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
print('{{"ran": %f}}' % sum(each.ru_utime + each.ru_stime for each in used))
"""
BUSY = """
import time
while time.process_time() < 0.2:
    pass
print('{{"loss": 1}}')
"""


@pytest.fixture
async def start(tmp_path):
    async with sites.executors(tmp_path) as start_executor:

        def start(*more, metric="loss", measurement=None, isolation=None, **fields):
            args = [sys.executable, "-S", "program.py", "{way}", *more]
            return start_executor(
                {"command": {"args": args} | fields},
                {"program.py": PROGRAM, "script": "#!/bin/sh\necho '{\"loss\": 4}'"},
                {"way": "right"},
                objective={"metric": metric},
                measurement=measurement or {},
                isolation=isolation or {"policy": "Report"},
            )

        yield start


async def test_what_a_program_is_given(start, monkeypatch):
    monkeypatch.setenv("ISOTUNE_TOKEN_FILE", "token")
    monkeypatch.setenv("ISOTUNE_LEDGER", "ledger")
    trials = await start("{trial}/{repeat}/{seed}", "{{x}}", "{dir}", repeats=2)
    odd = "a b; echo $HOME > 'c'"
    await trials(way=odd)
    arguments, environment, cores, inside = json.loads((trials.context.files / "facts").read_text())
    assert arguments == [odd, "1/1/1", "{x}", environment["ISOTUNE_DIR"]]
    assert (environment["ISOTUNE_PARAM_way"], cores, inside) == (odd, [sites.CORE], [])
    assert json.loads(environment["ISOTUNE_PARAMETERS"]) == {"way": odd}
    assert not {"ISOTUNE_TOKEN_FILE", "ISOTUNE_LEDGER"} & environment.keys()
    assert not Path(arguments[-1]).exists()


async def test_repeats_are_averaged(start):
    result = await (await start(repeats=3))()
    assert (result.value, result.samples, result.curve) == (2, [1, 2, 3], [(2, 1)])
    assert (result.low, result.high) == pytest.approx((-0.484, 4.484), abs=1e-3)
    assert result.metrics.keys() == {"step", "accuracy", "loss", "time"}


async def test_time_is_the_value_unless_the_objective_is_printed(start):
    result = await (await start(metric="time"))(way="silent")
    assert (result.outcome, result.value) == (Outcome.MEASURED, result.metrics["time"])


async def test_finals_take_few_rounds_and_drop_a_program_that_fails(start):
    trials = await start(metric="time", args=["sh", "-c", "{way}"])
    fallen, winner, loser = await trials.finals("false", "true", "sleep 0.2")
    assert (fallen.result.outcome, winner.tied_with_best) == (Outcome.CRASHED, True)
    assert len(winner.result.samples) == len(loser.result.samples) == 6


async def test_only_a_timed_program_waits_for_a_busy_core(start):
    busy = [sys.executable, "-S", "-c", BUSY]
    strict = {"args": busy, "isolation": {"policy": "Strict", "timeout": "1s"}}
    with intruder(sites.CORE):
        with pytest.raises(NotExclusive, match=f"core {sites.CORE}"):
            await (await start(metric="time", **strict))()
        result = await (await start(**strict))()
    assert result.outcome is Outcome.MEASURED
    assert result.isolation.verdict != "Clean" and result.isolation.evidence["runQueueWait"] > 0.1


async def test_a_programs_children_and_its_keeper_are_no_strangers(start):
    trials = await start(metric="time", args=[sys.executable, "-S", "-c", CROWD])
    for _ in range(3):
        result = await trials()
        # On a loaded machine it does lose time, and then it may rightly be called disturbed.
        lost = result.value - result.metrics["ran"]
        assert result.isolation.verdict != "Disturbed" or lost > 0.005


async def test_each_fault_costs_one_trial(start):
    trials = await start()
    for way, outcome, words in [
        ("fails", Outcome.CRASHED, "exited with 1\nThe end of its standard error:\nno such data"),
        ("crashes", Outcome.CRASHED, "Segmentation fault"),
        ("huge", Outcome.OUT_OF_MEMORY, "MemoryError"),
        ("silent", Outcome.WRONG_RESULT, "no number for loss (it printed step, accuracy)"),
        ("diverges", Outcome.WRONG_RESULT, "loss ended as nan"),
        ("a\0b", Outcome.LAUNCH_FAILED, "did not start"),
        ("floods", Outcome.MEASURED, ""),
    ]:
        result = await trials(way=way)
        assert (result.outcome, words in result.message) == (outcome, True), result.message


async def test_a_script_runs_and_a_missing_program_is_named(start):
    assert (await (await start(args=["./script"]))()).value == 4
    with pytest.raises(WorkloadError, match=r"args\[0\]: .*no shell splits it"):
        await start(args=["python3 program.py"])


async def test_nothing_outlives_a_trial_or_a_cancel(start):
    trials = await start()
    daemon = trials.context.files / "daemon"
    assert (await trials(way="leaves")).outcome is Outcome.MEASURED
    assert is_gone(int(daemon.read_text()))
    assert (await trials({"timeout": 0.5}, way="hangs")).outcome is Outcome.TIMED_OUT
    daemon.write_text("")
    trial = asyncio.create_task(trials(way="hangs"))
    while not daemon.read_text():
        await asyncio.sleep(0.02)
    trial.cancel()
    await asyncio.wait([trial])
    assert is_gone(int(daemon.read_text()))
    assert (await trials()).outcome is Outcome.MEASURED


@pytest.mark.parametrize(
    ("measurement", "outcome"),
    [
        ({}, Outcome.PRUNED),
        ({"prune": False, "timeout": "1s"}, Outcome.TIMED_OUT),
        ({"pruneAfter": 6, "timeout": "1s"}, Outcome.TIMED_OUT),
    ],
)
async def test_other_runners_curves_prune_a_trial(start, measurement, outcome):
    trials = await start(measurement=measurement, repeats=2)
    other = Candidate(key="other")
    trials.executor.tell(
        [Observation(arrival=1, candidate=other, value=1, curve=[(1, 2), (9, 1)])] * 3
    )
    result = await trials(way="hopeless")
    assert (result.outcome, result.samples) == (outcome, [9] if outcome is Outcome.PRUNED else [])


async def test_out_of_memory_in_company_is_tried_again_alone(start):
    trials = await start(trialsPerDevice=2)
    assert (await trials()).concurrency == 1
    packed, again = await asyncio.gather(trials(way="meets"), trials(way="starves"))
    assert (packed.outcome, 1 < packed.concurrency <= 2) == (Outcome.MEASURED, True)
    assert (again.outcome, again.concurrency) == (Outcome.MEASURED, 1)
    assert "run again alone" in again.message


async def test_a_kill_for_memory_is_told_from_any_other(start, tmp_path, monkeypatch):
    cgroup = sites.Cgroup(tmp_path)
    monkeypatch.setattr(command, "HostMemory", cgroup.memory)
    trials = await start(args=["sh", "-c", "{way}"])
    for script, outcome, words in [
        ("kill -9 $$", Outcome.CRASHED, "Killed"),
        (f"echo oom_kill 1 > {cgroup.events}; kill -9 $$", Outcome.OUT_OF_MEMORY, "the kernel"),
        (f"echo {2**30} > {cgroup.usage}; sleep 600", Outcome.OUT_OF_MEMORY, "killed near"),
    ]:
        result = await trials(way=script)
        assert (result.outcome, words in result.message) == (outcome, True), result.message
