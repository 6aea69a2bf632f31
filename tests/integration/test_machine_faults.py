"""A fault of the machine stops a run or is outlasted, and never becomes a trial's outcome."""

import errno
import os
import resource
import subprocess
import sys
import tempfile

import pytest

from isotune.host.temporary_folders import temporary_folder
from isotune.ledger import crashes
from isotune.schema.reasons import Reason
from isotune.schema.trial import Candidate, Outcome, Standing
from isotune_runner.app import machine_faults
from isotune_runner.errors import Unavailable
from tests.integration.test_faults import grid
from tests.support.runs import REPOSITORY, UID, Scene, result
from tests.support.shell import Shell

KILLED = result(None, "the worker was killed (Killed)", Outcome.CRASHED)
NO_ROOM = result(None, str(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))), Outcome.CRASHED)
WRONG = result(None, "Killed is off", Outcome.WRONG_RESULT)

# Each fault strikes at the first build of its own candidate.
COMPILER = """#!/bin/sh
once() {{ grep -qrs "define x $1" . && mkdir {folder}/once-$1 2> /dev/null; }}
once 2 && kill -9 $$
once 3 && cat /dev/zero > {folder}/tmp/ballast
once 4 && touch {folder}/broken
once 5 && rm -r {folder}/tmp/*
[ -e {folder}/broken ] && exec {folder}/no-assembler
exec cc "$@"
"""


def faults_under_a_run(folder):
    """Runs where `folder/tmp` is a small file system."""
    (compiler := folder / "compiler").write_text(COMPILER.format(folder=folder))
    compiler.chmod(0o755)
    shell = Shell(folder)
    shell.environment |= {"TMPDIR": str(folder / "tmp"), "CC": str(compiler)}
    out = {"name": "out", "dtype": "int32", "shape": [1], "role": "output", "expect": "np.ones(1)"}
    kernel = {"language": "c", "file": "k.c", "name": "fill", "arguments": [out]}
    source = 'void fill(int *out) { _Static_assert(x != 6, "its own fault"); *out = 1; }'
    measurement = {"finalists": 0, "prune": False, "maxSamples": 3}
    run = grid(
        {"kernel": kernel}, [1, 2, 3, 4, 5, 6], files={"k.c": source}, measurement=measurement
    )

    def with_budget(budget):
        run["spec"]["search"]["maxTrials"] = budget
        return shell.write(run)

    for budget, cause, remains in [
        (3, "No space left on device", "tmp/ballast"),
        (4, "no-assembler", "broken"),
        (5, "No such file or directory", "nothing"),
    ]:
        file = with_budget(budget)
        conditions = shell.json("run", file, code=1)["status"]["conditions"]
        [failed] = [each for each in conditions if each["type"] == "Failed"]
        assert failed["reason"] == "Unavailable" and cause in failed["message"], failed
        (folder / remains).unlink(missing_ok=True)
    outcomes = shell.json("run", with_budget(6))["status"]["trials"]["byOutcome"]
    assert outcomes == {"Measured": 5, "BuildFailed": 1}


def test_a_run_stops_with_the_cause_and_then_carries_on(tmp_path):
    program = "from tests.integration.test_machine_faults import *; import pathlib\n"
    program += "faults_under_a_run(pathlib.Path(sys.argv[1]))"
    script = 'mkdir "$0/tmp" && mount -t tmpfs -o size=32m tmpfs "$0/tmp" && exec "$@"'
    private = ("unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path)
    subprocess.run([*private, sys.executable, "-c", program, tmp_path], cwd=REPOSITORY, check=True)


async def tried(*results):
    left = list(results)

    async def attempt():
        return left.pop(0)

    return await machine_faults.trial(Candidate(key="p"), attempt)


async def test_only_a_failure_that_may_have_passed_is_tried_again():
    assert (
        (await tried(KILLED, result(1.0))).value == (await tried(NO_ROOM, result(1.0))).value == 1
    )
    assert (await tried(KILLED, KILLED), await tried(WRONG, result(1.0))) == (KILLED, WRONG)
    with pytest.raises(Unavailable, match="disk full"):
        await tried(NO_ROOM, NO_ROOM)


async def test_a_compiler_that_lacked_memory_is_tried_again():
    said = "virtual memory exhausted: Cannot allocate memory"
    starved = WRONG.model_copy(update={"outcome": Outcome.BUILD_FAILED, "message": said})
    assert (await tried(starved, result(1.0))).value == 1
    assert await tried(starved, starved) == starved


async def test_finals_are_held_again_without_forgiving_a_wrong_answer():
    attempts = [{"p": KILLED, "q": WRONG, "r": result(3.0)}, {"p": result(1.0), "r": result(2.0)}]

    async def attempt(candidates):
        results = attempts.pop(0)
        return [Standing(key=each.key, result=results[each.key]) for each in candidates]

    found = await machine_faults.finals([Candidate(key=key) for key in "pqr"], attempt)
    assert [each.result.value for each in found] == [1, None, 2]


@pytest.mark.parametrize(
    ("limit", "words"), [(resource.RLIMIT_NOFILE, "ulimit -n"), (resource.RLIMIT_FSIZE, "TMPDIR")]
)
async def test_no_failure_is_believed_at_a_limit(limit, words):
    before = resource.getrlimit(limit)
    resource.setrlimit(limit, (3, before[1]))
    try:
        with pytest.raises(Unavailable, match=words):
            await tried(WRONG)
    finally:
        resource.setrlimit(limit, before)


def test_a_runner_that_lacked_something_blames_no_candidate(tmp_path):
    scene = Scene(tmp_path)
    scene.claim(a := scene.join("a"), "p")
    scene.mark(a, "p")
    assert not scene.ledger.do(crashes.record_crash, UID, a.runner, Reason.Unavailable("room"))
    assert not scene.summary().unblamed  # Or the controller would tell of it again for ever.
    assert [each.suspect for each in scene.claim(a).held] == [False]


def test_a_killed_runs_folder_goes_with_the_next_and_no_other_does(tmp_path):
    program = "from isotune.host.temporary_folders import *\n"
    program += f"with temporary_folder({str(tmp_path)!r}): os.kill(os.getpid(), 9)"
    with temporary_folder(tmp_path) as live:
        strangers = tempfile.mkdtemp(prefix="isotune-", dir=tmp_path)
        subprocess.run([sys.executable, "-c", program], check=False)
        assert len(list(tmp_path.iterdir())) == 3
        with temporary_folder(tmp_path):
            assert live.exists()
    assert list(map(str, tmp_path.iterdir())) == [strangers]
