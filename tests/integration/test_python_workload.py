import asyncio
import contextlib
import json

import pytest

from isotune.protocol.messages import Observation
from isotune.schema.trial import Candidate, Outcome
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.measure import finalists, new_inputs, worker
from tests.support import sites
from tests.support.processes import is_gone

BENCH = """
    import json, os, signal, subprocess, sys, time
    import numpy as np

    def inputs(seed):
        return (np.random.default_rng().random(1000),)  # It ignores the seed.

    SEEN = {}

    def right(x):
        return 2 * x

    def start_daemon():
        daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
        open("daemon", "w").write(str(daemon.pid))

    def function(x, way):
        if way == "facts":
            facts = [dict(os.environ), list(os.sched_getaffinity(0)), list(sys.modules)]
            open("facts", "w").write(json.dumps(facts))
        if way == "in place":
            assert x.max() < 1, "these inputs have been used"
            x *= 2
            return x
        if way == "unwritten":
            return np.empty_like(x)
        if way == "stale":
            2 * x
            out = np.empty_like(x)
            out[:8], out[-8:] = 2 * x[:8], 2 * x[-8:]  # Where the allocator has written.
            return out
        if way == "short":
            return x[:5]
        if way == "wrong":
            return 2.001 * x
        if way == "raises":
            return {}["tile"]
        if way == "exits":
            sys.exit(0)
        if way == "huge":
            np.empty(2**50)
        if way == "crashes":
            if not os.fork():
                time.sleep(600)
            os.kill(os.getpid(), signal.SIGSEGV)
        if way == "leaves" and not os.path.exists("daemon"):
            start_daemon()
        if way == "hangs":
            start_daemon()
            time.sleep(600)
        if way == "remembers":
            return SEEN.setdefault(x.ctypes.data, 2 * x)
        if way == "spoils later":
            SEEN[way] = SEEN.get(way, 0) + 1
            x[0] += SEEN[way] > 1
        if way == "slow":
            time.sleep(0.02)
        if way == "floods":
            os.write(1, b"{" * 200_000), os.write(2, bytes(range(256)))
        if way in ("pool of 1", "pool of 2"):
            if not SEEN:
                SEEN["pool"] = way, start_daemon()
            assert SEEN["pool"][0] == way, "this is another's pool"
        if way in ("compiles", "hangs later"):
            first = not os.path.exists(way)
            open(way, "w").close()
            time.sleep({"compiles": 1.2 * first, "hangs later": 600 * (not first)}[way])
        return 2 * x
"""


@pytest.fixture
async def start(tmp_path):
    async with sites.executors(tmp_path) as start_executor:

        def start(text=BENCH, way="right", spec=None, **names):
            names = {"inputs": "inputs", "function": "function"} | names
            workload = {"python": {field: f"bench.py:{name}" for field, name in names.items()}}
            return start_executor(workload, {"bench.py": text}, {"way": way}, **spec or {})

        yield start


async def test_each_fault_costs_one_trial(start):
    trials = await start(reference="right")
    assert (trials.executor.checked_against, trials.executor.warnings) == ("Reference", [])
    for way, outcome, words in [
        ("unwritten", Outcome.WRONG_RESULT, "values are wrong"),
        ("stale", Outcome.WRONG_RESULT, "values are wrong"),
        ("wrong", Outcome.WRONG_RESULT, "outputs[0]: 1000 of 1000 values are wrong"),
        ("short", Outcome.WRONG_RESULT, "has shape (5,), where (1000,) is right"),
        ("remembers", Outcome.WRONG_RESULT, "right at first, but not after timing"),
        ("spoils later", Outcome.WRONG_RESULT, "inputs[0] was changed"),
        ("floods", Outcome.MEASURED, ""),
        ("raises", Outcome.CRASHED, 'return {}["tile"]'),
        ("exits", Outcome.CRASHED, "SystemExit"),
        ("huge", Outcome.OUT_OF_MEMORY, "Unable to allocate"),
        ("crashes", Outcome.CRASHED, "Segmentation fault"),
    ]:
        result = await trials(way=way)
        assert (result.outcome, words in result.message) == (outcome, True), result.message
        assert "isotune_runner" not in result.message
        assert (await trials()).outcome is Outcome.MEASURED


@pytest.mark.parametrize("length", [8, 128, 1000, 100_000])
async def test_the_first_check_finds_no_right_answer_in_recycled_memory(start, length):
    """A pruned candidate has no other check."""
    text = f"""
        import numpy as np

        def inputs(seed):
            return (np.random.default_rng(seed).random({length}),)

        def right(x):
            answers = [2 * x for _ in range(20)]
            return answers[0]

        def function(x, way):
            if way == "right":
                return right(x)
            out = [np.empty_like(x) for _ in range(int(way))][-1]
            out[:5], out[6:] = 2 * x[:5], 2 * x[6:]
            return out
    """
    trials = await start(text, reference="right")
    for arrays in ("1", "2", "5", "12"):
        await trials()
        result = await trials(way=arrays)
        assert result.message.startswith(f"outputs[0]: 1 of {length} values are wrong"), arrays


async def test_no_call_gets_inputs_that_another_has_changed(start):
    trials = await start(reference="right")
    for way in ("in place", "in place", "right"):
        result = await trials(way=way)
        assert (result.outcome, len(result.samples)) == (Outcome.MEASURED, 3), result.message


async def test_a_clear_loser_is_pruned_and_every_timing_has_its_evidence(start):
    trials = await start(reference="right", spec={"measurement": {"maxSamples": 3}})
    trials.executor.tell([Observation(arrival=1, candidate=Candidate(key="other"), value=1e-4)])
    result = await trials(way="slow")
    assert result.outcome is Outcome.PRUNED or result.isolation.verdict == "Disturbed"
    assert "throttledSamples" in result.isolation.evidence


async def test_finals_keep_finalists_apart_and_drop_one_that_fails(start):
    trials = await start(reference="right")
    *fallen, winner, loser = await trials.finals("crashes", "remembers", "in place", "slow")
    assert [each.result.outcome for each in fallen] == [Outcome.CRASHED, Outcome.WRONG_RESULT]
    assert (winner.tied_with_best, loser.tied_with_best) == (True, False)
    assert len(winner.result.samples) >= 6


async def test_no_finalist_meets_what_another_left_running(start, monkeypatch):
    monkeypatch.setattr(finalists, "_ENOUGH_IN_SEQUENCE", 0)
    standings = await (await start(reference="right")).finals("pool of 1", "pool of 2")
    assert [each.result.outcome for each in standings] == [Outcome.MEASURED] * 2


async def test_only_the_first_call_has_the_build_timeout(start):
    trials = await start()
    assert (await trials({"timeout": 1}, way="compiles")).outcome is Outcome.MEASURED
    late = await trials({"timeout": 0.2}, way="hangs later")
    assert (late.outcome, "measurement.timeout" in late.message) == (Outcome.TIMED_OUT, True)
    first = await trials({"build_timeout": 1}, way="hangs")
    assert (first.outcome, "buildTimeout" in first.message) == (Outcome.TIMED_OUT, True)
    assert is_gone(int((trials.context.files / "daemon").read_text()))


async def test_nothing_outlives_a_trial_or_a_cancel(start):
    trials = await start()
    daemon = trials.context.files / "daemon"
    assert (await trials(way="leaves")).outcome is Outcome.MEASURED
    assert is_gone(int(daemon.read_text()))
    daemon.write_text("")
    trial = asyncio.create_task(trials(way="hangs"))
    while not daemon.read_text():
        await asyncio.sleep(0.02)
    trial.cancel()
    await asyncio.wait([trial])
    assert is_gone(int(daemon.read_text()))


async def test_the_worker_is_confined_and_imports_no_rival(start, monkeypatch):
    monkeypatch.setenv("ISOTUNE_TOKEN_FILE", "token")
    trials = await start()
    await trials(way="facts")
    environment, cores, modules = json.loads((trials.context.files / "facts").read_text())
    assert (environment["CUDA_VISIBLE_DEVICES"], cores) == ("", [sites.CORE])
    assert "ISOTUNE_TOKEN_FILE" not in environment
    assert not {"torch", "cupy", "triton", "tvm", "jax"} & set(modules)


async def test_the_first_that_works_stands_in_for_a_failed_default(start):
    trials = await start(way="raises")
    assert trials.executor.checked_against == "Default"
    assert "default configuration failed" in trials.executor.warnings[0]
    assert trials.executor.warnings[0].code == "DefaultUnusable"
    outcomes = [(await trials(way=way)).outcome for way in ("raises", "right", "wrong")]
    assert outcomes == [Outcome.CRASHED, Outcome.MEASURED, Outcome.WRONG_RESULT]


async def test_a_baseline_of_zeros_is_the_judge_with_a_warning(start):
    trials = await start(BENCH + "\n    def zeros(x): return 0 * x", baseline="zeros")
    assert trials.executor.checked_against == "Baseline"
    assert "the right answer for outputs[0] is all zero" in trials.executor.warnings[0]
    assert (await trials(baseline=True)).outcome is Outcome.MEASURED
    assert (await trials()).outcome is Outcome.WRONG_RESULT


async def test_a_check_sees_the_inputs_as_they_were(start):
    check = "\n    def check(inputs, outputs): return np.allclose(2 * inputs[0], outputs)"
    trials = await start(BENCH + check, check="check")
    assert (await trials(way="in place")).outcome is Outcome.MEASURED
    assert "check returned False" in (await trials(way="wrong")).message
    assert "not after timing" in (await trials(way="remembers")).message
    assert "check raised ValueError" in (await trials(way="short")).message


async def test_inputs_may_depend_on_parameters(start):
    sized = """
        import numpy as np
        def inputs(seed, way): return np.random.rand(way), np.zeros(way)
        def function(x, out, way):
            assert len(x) == way
            out[:] = x * (3 if way == 7 else 2)
        def right(x, out): np.add(x, x, out=out)
    """
    trials = await start(sized, way=1, reference="right")
    outcomes = [(await trials(way=size)).outcome for size in (2, 3, 4, 5, 6, 1, 7)]
    assert outcomes == [Outcome.MEASURED] * 6 + [Outcome.WRONG_RESULT]


@pytest.mark.parametrize(
    ("addition", "names", "words"),
    [
        ("import not_there", {}, r"inputs: bench.py does not load; add the module.*not_there"),
        ("", {"function": "fast"}, r"function: bench.py has no function fast; it has: inputs,"),
        ("def function(x, tile): pass", {}, r"function: .* missing a required argument: 'tile'"),
        ("def inputs(seed): 1 / 0", {}, r"inputs raised ZeroDivisionError"),
        ("def right(x): os.abort()", {"reference": "right"}, r"reference: the worker was killed"),
        ("def right(x): yield x", {"reference": "right"}, r"reference: outputs\[0\] is a generat"),
    ],
)
async def test_a_mistake_in_the_files_names_its_field(start, addition, names, words):
    with pytest.raises(WorkloadError, match=rf"^spec\.workload\.python\.{words}"):
        await start(f"{BENCH}\n    {addition}", **names)


@pytest.mark.parametrize("version", [1, 2])
async def test_the_worker_is_killed_near_the_limit(start, tmp_path, monkeypatch, version):
    cgroup = sites.Cgroup(tmp_path, version)
    monkeypatch.setattr(worker, "HostMemory", cgroup.memory)
    greedy = f"""
        import time
        def inputs(seed): return (1.0,)
        def function(x, way):
            if way == "greedy":
                open({str(cgroup.usage)!r}, "w").write(str(1000 * 2**20))
                time.sleep(600)
            return x
    """
    trials = await start(greedy)
    result = await trials(way="greedy")
    assert result.outcome is Outcome.OUT_OF_MEMORY
    assert "killed near the container's memory limit of 1024 MiB" in result.message
    cgroup.usage.write_text("0")
    assert (await trials()).outcome is Outcome.MEASURED


async def test_pytorch(start):
    text = """
        import torch

        WEIGHT = torch.randn(64, 64, requires_grad=True)
        KEPT = torch.randn(128, 64).bfloat16()

        def inputs(seed):
            return KEPT, WEIGHT, torch.randn(64)

        def right(x, weight, bias):
            return {"y": x.double() @ weight.double() + bias, "rows": len(x)}

        def function(x, weight, bias, way):
            if way == "huge":
                torch.empty(2**50)
            if way == "device":
                raise torch.OutOfMemoryError("no room")
            y = x.float() @ weight + bias * (way != "no bias")
            if way == "spoils":
                x.zero_(), bias.zero_(), weight.data.zero_()
            return {"y": y.bfloat16() if way == "narrow" else y, "rows": len(x)}
    """
    trials = await start(text, reference="right")
    assert "narrower than the default" in (await trials(way="narrow")).message
    for way in ("right", "spoils"):
        result = await trials(way=way)
        assert result.outcome is Outcome.MEASURED, result.message
    assert "outputs[0]['y']" in (await trials(way="no bias")).message
    # The second has a new worker, whose tensors would be other random ones.
    for way in ("huge", "device"):
        assert (await trials(way=way)).outcome is Outcome.OUT_OF_MEMORY


async def test_a_first_call_and_its_check_each_have_the_build_timeout(start):
    check = "\n    def check(inputs, outputs): return not time.sleep(1.2)"
    trials = await start(BENCH + check, check="check")
    result = await trials({"build_timeout": 2.3}, way="compiles")
    assert result.outcome is Outcome.MEASURED, result.message


async def test_the_finals_ask_the_reference_only_to_judge(start, monkeypatch):
    monkeypatch.setattr(finalists, "_ENOUGH_IN_SEQUENCE", 0)
    counting = "\n    def counted(x, way): open('calls', 'a').write('.'); return 2 * x"
    trials = await start(BENCH + counting, reference="counted")
    (calls := trials.context.files / "calls").write_text("")
    await trials.finals("one", "other")
    # Each finalist: five runs for the answer and tolerances of each of two draws, and once for
    # each draw that is new to it. Its timed calls need none.
    assert 2 * 11 <= len(calls.read_text()) <= 2 * (10 + 2 * new_inputs.TRIES)


async def test_the_first_that_is_checked_stands_in_for_a_failed_default(start):
    trials = await start(way="raises")
    right, wrong = (Candidate(key=way, parameters={"way": way}) for way in ("right", "wrong"))
    with contextlib.ExitStack() as held:
        await trials.executor.checked(held, trials.context.limits, right)
        with pytest.raises(CandidateError, match="values are wrong"):
            await trials.executor.checked(held, trials.context.limits, wrong)


async def test_a_file_in_a_subfolder_finds_the_top_folders_modules_and_libraries_first(tmp_path):
    files = {
        "helper.py": "FACTOR = 2",
        "impl/helper.py": "FACTOR = 3",
        "impl/scipy.py": "raise ImportError('this is not the library')",
        "impl/bench.py": """
            import helper, scipy
            def inputs(seed): return (1.0,)
            def function(x, way): return helper.FACTOR * x
            def reference(x): return 2 * x
        """,
    }
    workload = {name: f"impl/bench.py:{name}" for name in ("inputs", "function", "reference")}
    async with sites.executors(tmp_path) as start_executor:
        trials = await start_executor({"python": workload}, files, {"way": 1})
        assert (await trials()).outcome is Outcome.MEASURED
