"""Separate commands on one machine: who gets which device, and who waits for whom."""

import asyncio
import contextlib
import json
import os
import pty
import signal
import subprocess
import sys
import threading
import uuid
from itertools import pairwise

import psutil
import pytest

from isotune.host import cores
from isotune.host.locks import Lock, LockHolder, Notices, is_held
from isotune.ledger.trials import read
from isotune.local import queueing
from isotune.local.gate import Gate
from isotune.local.store import LocalStore
from isotune_runner.processes.cpu_affinity import PausableProcessesAndLedger
from tests.support import gpu_driver
from tests.support.gpu_driver import Conditions, Gpu, Stranger
from tests.support.processes import wait_until
from tests.support.runs import manifest
from tests.support.shell import PROGRAM, Shell

NOBODY = 65534
# It imports first, since another user may not be able to read this checkout.
HOLDER = """
import os, sys, psutil
from isotune.local import queueing
user, size, title, *keys = sys.argv[1:]
if user:
    os.setuid(int(user))
os.umask(0o777)
pick = lambda free: [free[:int(size)]] if len(free) >= int(size) else []
held = queueing.take(keys, pick, title, lambda holders, _: print(*holders.values(), flush=True))
print("held", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


def started(stack, process):
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


@pytest.fixture
def holder(stack):
    def start(*keys, user="", size=1, title="run other"):
        command = [sys.executable, "-c", HOLDER, str(user), str(size), title, *keys]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return started(stack, subprocess.Popen(command, text=True, **pipes))

    return start


def holding(process):
    assert "held\n" in process.stdout
    return process


@pytest.fixture
def isotune(tmp_path):
    return Shell(tmp_path)


@pytest.fixture
def gpus(isotune, gpu_libraries):
    """Gives the machine GPUs that no other test locks."""

    def install(*settings):
        made = [Gpu(f"GPU-{uuid.uuid4()}", **each) for each in settings]
        state = gpu_driver.create_state(isotune.folder / "gpus", made)
        isotune.environment |= gpu_driver.environment(gpu_libraries, state)
        del isotune.environment["CUDA_VISIBLE_DEVICES"]
        return [each.uuid for each in made]

    return install


def script(name, text, trials=1, **device):
    return manifest(
        name,
        workload={"command": {"args": ["sh", "-c", text]}},
        space={"parameters": [{"name": "x", "values": [1, 2]}]},
        search={"maxTrials": trials, "strategy": "grid"},
        measurement={"finalists": 0, "requireDevice": False},
        device={"kind": "cuda"} | device,
    )


def test_eight_runs_started_at_once_never_overlap_on_four_gpus(isotune, gpus, stack):
    uuids, folder = gpus({}, {}, {}, {}), isotune.folder
    text = f"touch {folder}/on-$CUDA_VISIBLE_DEVICES; until [ -e {folder}/go ]; do sleep 0.1; done"
    for number in range(8):
        (folder / f"{number}.yaml").write_text(json.dumps(script(f"r{number}", text)))
    runs = [started(stack, isotune.start("run", f"{number}.yaml")) for number in range(8)]
    lines = [run.stderr.readline() for run in runs]
    first = [number for number, line in enumerate(lines) if line.startswith("Tuning")]
    assert len(first) == 4, lines
    for line in (line for line in lines if not line.startswith("Tuning")):
        assert all(f"run r{n} (pid {runs[n].pid}, user " in line for n in first), line
    wait_until(lambda: all((folder / f"on-{each}").exists() for each in uuids))
    (folder / "go").touch()
    assert [run.wait() for run in runs] == [0] * 8

    with contextlib.closing(LocalStore(folder / "home")) as home:
        trials = [t for each in home.revisions() for t in read(home.ledger, each.uid)]
    assert [trial.outcome for trial in trials] == ["Measured"] * 8
    for each in uuids:
        spans = sorted((t.started_at, t.finished_at) for t in trials if t.device == each)
        assert all(earlier[1] < later[0] for earlier, later in pairwise(spans))


def test_a_queued_run_can_be_interrupted_and_keeps_to_its_model(isotune, gpus, holder, stack):
    small, large = gpus({"model": "Small"}, {"model": "Large"})
    blocker = holding(holder(small))
    [device] = isotune.json("run", isotune.write(script("r", "true")))["status"]["devices"]
    assert device["id"] == large

    blocker.kill()
    other = holding(holder(large))
    run = started(stack, isotune.start("run", isotune.write(script("r", "true", trials=2))))
    assert f"run other (pid {other.pid}, user " in run.stderr.readline()
    run.send_signal(signal.SIGINT)
    assert ("Traceback" in run.communicate()[1], run.returncode) == (False, 130)

    isotune.environment["CUDA_VISIBLE_DEVICES"] = small
    assert "timings are from Large" in isotune("run", "run.yaml", code=1)[1]


def test_a_mig_slice_is_refused_under_strict_and_labelled_under_report(isotune, gpus):
    gpus({"conditions": Conditions(mig=True)})
    run = script("r", "true")
    assert "a MIG slice" in isotune.json("run", isotune.write(run))["status"]["warnings"][0]
    [trial] = isotune.json("trials", "r")
    assert (trial["isolation"]["verdict"], "MIG" in trial["isolation"]["reason"]) == (
        "Unverified",
        True,
    )
    run["spec"]["isolation"] = {"policy": "Strict"}
    assert "policy: Report" in isotune("run", isotune.write(run), code=1)[1]


def test_devices_shows_the_ranking_and_exec_takes_its_head(isotune, gpus, holder):
    busy, full, held, idle = gpus(
        {"conditions": Conditions(utilization=30)},
        {"conditions": Conditions(strangers=[Stranger(memory=2**29)])},
        {},
        {"conditions": Conditions(strangers=[Stranger(memory=2**20)])},
    )
    other = holding(holder(held))
    listed = isotune.json("devices")
    assert [each["id"] for each in listed[:4]] == [idle, full, busy, held]
    assert (listed[1]["memoryUsed"], listed[2]["utilization"]) == (2**29, 30)
    assert (listed[3]["free"], listed[3]["holder"]["pid"]) == (False, other.pid)
    assert sorted(core for each in listed for core in each["cores"]) == list(cores.allowed())
    assert f"run other (pid {other.pid}" in isotune("devices")[0]

    command = ("exec", "--", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES; exit 7")
    assert isotune(*command, code=7)[0] == f"{idle}\n"
    isotune.environment["CUDA_VISIBLE_DEVICES"] = "0,2"
    assert isotune(*command, code=7)[0] == f"{busy}\n"


def test_exec_holds_its_lock_for_the_command_and_not_for_a_stray_child(isotune, gpus, stack):
    [gpu] = gpus({})
    first = started(stack, isotune.start("exec", "sh", "-c", "sleep 600 & echo $!; wait"))
    stray = psutil.Process(int(first.stdout.readline()))
    stack.callback(stray.kill)
    # One within another must not wait for its own lock.
    inner = (PROGRAM, "exec", "--", "sh", "-c", "kill -PIPE $$")
    second = started(stack, isotune.start("exec", "--", *inner))
    assert f"exec sh (pid {first.pid}, user " in second.stderr.readline()
    first.kill()
    assert (second.wait(), stray.is_running()) == (-signal.SIGPIPE, True)
    wait_until(lambda: not is_held(gpu))


def test_exec_leaves_the_terminal_to_the_command(isotune, gpus, stack):
    gpus({})
    ours, theirs = pty.openpty()
    stack.callback(os.close, ours)
    text = "trap 'exit 9' INT; test -t 0 && echo ready; while :; do sleep 0.1; done"
    command = [PROGRAM, "exec", "--", "sh", "-c", text]
    process = subprocess.Popen(
        command, env=isotune.environment, preexec_fn=lambda: os.login_tty(theirs)
    )
    started(stack, process)
    os.close(theirs)
    seen = b""
    while b"ready" not in seen:
        seen += os.read(ours, 1000)
    os.write(ours, b"\x03")
    assert process.wait() == 9


def test_exec_says_what_it_lacks(isotune):
    assert "needs an NVIDIA GPU" in isotune("exec", "--", "true", code=1)[1]
    assert "command not found" in isotune("exec", "--", "no-such-program", code=127)[1]
    assert "COMMAND" in isotune("exec", code=2)[1]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can be a second user")
def test_a_lock_holds_between_users_and_dies_with_its_holder(holder):
    key, name = str(uuid.uuid4()), LockHolder(0, 0, NOBODY, 0, "").user
    first = holding(holder(key, user=NOBODY))
    assert Lock.take([key], LockHolder.this_process("root")) is None
    second = holder(key, user=NOBODY - 1)
    assert second.stdout.readline() == f"run other (pid {first.pid}, user {name})\n"
    first.kill()
    holding(second)
    assert Notices().holder(key).uid == NOBODY - 1


def test_waiters_are_served_in_order_but_a_suspended_one_blocks_nobody(holder):
    key, waiters = str(uuid.uuid4()), []
    first = holding(holder(key))
    for _ in range(3):
        waiters.append(holder(key))
        waiters[-1].stdout.readline()
    assert [each.pid for each in Notices().queue(key)] == [each.pid for each in waiters]
    first.kill()
    holding(waiters[0])
    waiters[1].send_signal(signal.SIGSTOP)
    waiters[0].kill()
    holding(waiters[2])


def test_those_who_want_several_hold_none_while_they_wait(holder):
    keys = [str(uuid.uuid4()) for _ in range(3)]
    first = holding(holder(keys[1]))
    waiters = [holder(*order, size=3) for order in (keys, keys[::-1])]
    for each in waiters:
        each.stdout.readline()
        each.stdin.close()
    assert [is_held(key) for key in keys] == [False, True, False]
    first.kill()
    assert [each.wait() for each in waiters] == [0, 0]


def test_any_title_fits_and_is_safe_to_print():
    key = str(uuid.uuid4())
    [(_, lock)] = queueing.take([key], lambda free: [free], "é\x1b\n/ " + "x" * 300, print)
    with contextlib.closing(lock):
        assert Notices().holder(key).title.startswith("???/ xxx")
    assert Notices().holder(key) is None


@pytest.mark.skipif(len(cores.allowed()) < 2, reason="needs two cores")
def test_a_gpu_runs_processes_leave_a_core_that_becomes_a_device(isotune, gpus, holder, stack):
    gpus({})
    text, core = f"touch {isotune.folder}/begun; sleep 600", cores.allowed()[-1]
    run = started(stack, isotune.start("run", isotune.write(script("r", text))))
    wait_until((isotune.folder / "begun").exists)
    head = psutil.Process(run.pid)

    def on_the_core():
        return {core in each.cpu_affinity() for each in (head, *head.children(recursive=True))}

    other = holding(holder(cores.key(core)))
    wait_until(lambda: on_the_core() == {False})
    other.kill()
    wait_until(lambda: on_the_core() == {True})


@pytest.mark.skipif(len(cores.allowed()) < 2, reason="needs two cores")
def test_only_the_candidate_is_on_a_cpu_device_and_the_next_run_keeps_off(isotune, stack):
    text = f"touch {isotune.folder}/begun; exec sleep 600"
    run = started(stack, isotune.start("run", isotune.write(script("r", text, kind="cpu"))))
    wait_until((isotune.folder / "begun").exists)
    head = psutil.Process(run.pid)
    family = [head, *head.children(recursive=True)]
    [[core]] = [each.cpu_affinity() for each in family if each.name() == "sleep"]
    wait_until(lambda: [each.name() for each in family if core in each.cpu_affinity()] == ["sleep"])

    whole = script("whole", "true", kind="cpu", cores=len(cores.allowed()))
    second = started(stack, isotune.start("run", isotune.write(whole)))
    assert f"run r (pid {run.pid}, " in second.stderr.readline()
    assert core not in psutil.Process(second.pid).cpu_affinity()
    run.kill()
    assert second.wait() == 0


def test_a_ledger_on_a_devices_core_waits_while_it_is_timing(monkeypatch):
    monkeypatch.setattr("isotune.local.gate._PATIENCE_SECONDS", 600)
    gate, served = Gate(), threading.Event()
    pausable = PausableProcessesAndLedger(gate.descriptor)
    with contextlib.closing(asyncio.SelectorEventLoop(gate)) as loop:
        loop.call_soon(served.set)
        loop.call_soon(loop.stop)
        thread = threading.Thread(target=loop.run_forever)
        with pausable.paused():
            thread.start()
            assert not served.wait(0.2)
        thread.join()
        assert served.is_set()

        monkeypatch.setattr("isotune.local.gate._PATIENCE_SECONDS", 0.01)
        with pausable.paused():
            assert loop.run_until_complete(asyncio.sleep(0, "served all the same"))
