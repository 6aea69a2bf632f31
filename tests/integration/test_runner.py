"""A real runner and a real ledger, on candidates that go wrong in every way."""

import asyncio
import itertools
import os
import subprocess
import sys

import psutil
import pytest
from aiohttp import web

from isotune.ledger.routes import runner_application
from isotune.ledger.runners import Identity
from isotune.protocol.messages import Stage
from isotune_runner.devices import host
from isotune_runner.processes.pauses import PausableProcesses
from tests.support.processes import is_gone, wait_until
from tests.support.runs import REPOSITORY, UID, Scene


@pytest.fixture
def play(tmp_path):
    async def play(script, prepare=lambda scene: None, middleware=None):
        limits = {"timeout": "5s", "buildTimeout": "5s", "prune": False}
        scene = Scene(tmp_path, budget=100, files={"script": " ".join(script)}, measurement=limits)
        prepare(scene)

        async def identify(token):
            return Identity(UID, token)

        application = runner_application(scene.ledger, identify, lambda _: None)
        application.middlewares.extend([middleware] if middleware else [])
        server = web.AppRunner(application)
        await server.setup()
        await web.TCPSite(server, "127.0.0.1", 0).start()
        (tmp_path / "token").write_text("runner")
        path = os.pathsep.join(filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")]))
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-c", "from tests.support.scripted_runner import run; run()"),
            *(f"http://127.0.0.1:{server.addresses[0][1]}", tmp_path / "token", tmp_path),
            env=os.environ | {"PYTHONPATH": path, "NOTES": str(tmp_path)},
        )
        try:
            assert await process.wait() == 0
        finally:
            if process.returncode is None:
                process.kill()
            await server.cleanup()
        assert scene.summary().stage is Stage.FINISHED
        return {trial.key: trial for trial in scene.trials()}

    return play


def noted(folder, what):
    return [int(path.name.rpartition("-")[2]) for path in folder.glob(f"{what}-*")]


async def test_each_fault_costs_one_trial(play, tmp_path):
    faults = {
        "idle": ("WrongResult", "64 of 64 values are wrong"),
        "wrong": ("WrongResult", "at [7]"),
        "segfault": ("Crashed", "Segmentation fault"),
        "exit": ("Crashed", "goodbye"),
        "late_crash": ("Crashed", "Aborted"),
        "hang": ("TimedOut", "measurement.timeout (5 s)"),
        "spoils_input": ("WrongResult", "not after timing"),
        "no_compile": ("BuildFailed", "undeclared_name"),
        "builder_crash": ("BuildFailed", "Aborted"),
        "builder_hang": ("TimedOut", "measurement.buildTimeout (5 s)"),
    }
    script = [step for fault in faults for step in (fault, "right")]
    trials = await play(script)

    assert len(trials) == len(script) + 1
    for place, step in enumerate(script):
        outcome, words = faults.get(step, ("Measured", ""))
        trial = trials[f"{place}-{step}"]
        assert (trial.outcome, words in trial.message) == (outcome, True), trial
    spans = sorted((t.started_at, t.finished_at) for t in trials.values() if t.started_at)
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(spans))
    assert noted(tmp_path, "orphan")
    assert all(map(is_gone, noted(tmp_path, "orphan") + noted(tmp_path, "builder")))


async def test_long_lived_builders_work_ahead_of_the_device(play, tmp_path):
    # Two, since the builder on the device's core may be paused with one of them.
    trials = await play(["waits_for_a_build", "awaited", "awaited", *["right"] * 8])
    assert {trial.outcome for trial in trials.values()} == {"Measured"}
    assert 1 <= len(noted(tmp_path, "builder")) <= 2


async def test_a_runner_learns_from_others_and_finishes_their_work(play, tmp_path):
    def another_runner_was_here(scene):
        other = scene.join("other", model=host.model())
        scene.try_out(other, "foreign", 5.0)
        scene.claim(other, ["abandoned"])
        scene.now += 3600

    trials = await play(["right", "search_crash", "right"], another_runner_was_here)
    assert set(trials) == {"foreign", "abandoned", "default", "0-right", "2-right"}
    # This workload can't build the other's recipe, so its words show that the recipe arrived.
    assert "how abandoned" in trials["abandoned"].message
    assert (tmp_path / "told-foreign").exists()
    assert (tmp_path / "search-crashed").exists()


async def test_lost_answers_lose_and_double_nothing(play):
    answers = itertools.count()

    @web.middleware
    async def lose_every_other_answer(request, handler):
        response = await handler(request)
        if next(answers) % 2 == 0:
            request.transport.abort()
        return response

    trials = await play(["right"] * 5, middleware=lose_every_other_answer)
    assert sorted(trial.number for trial in trials.values()) == [1, 2, 3, 4, 5, 6]
    assert sum(bool(trial.finals) for trial in trials.values()) >= 5


def test_borrowers_stand_still_while_the_device_is_timing():
    with subprocess.Popen(["sleep", "600"], process_group=0) as sleeper:
        pausable, state = PausableProcesses(), psutil.Process(sleeper.pid).status
        pausable.add(sleeper.pid)
        try:
            with pausable.paused():
                clock = pausable.clock()
                wait_until(lambda: state() == psutil.STATUS_STOPPED)
                assert pausable.clock() == clock
            wait_until(lambda: state() == psutil.STATUS_SLEEPING)
        finally:
            sleeper.kill()
