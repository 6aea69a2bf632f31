"""The runner's loop over a real ledger, with no search and no device."""

import asyncio
import io
from itertools import islice
from types import SimpleNamespace

import pytest

from isotune.ledger import backup, claims, finals, runners, trials
from isotune.protocol.messages import Announcement, Definition, Limits, Stage
from isotune.schema.trial import Candidate, Device, Standing
from isotune_runner.app.announcer import Announcer
from isotune_runner.app.derived_metrics import DerivedMetrics
from isotune_runner.app.device_marks import DeviceMarks
from isotune_runner.app.loop import Loop
from isotune_runner.processes.time_account import TimeAccount
from tests.support.runs import Scene, result


class Rig:
    """Plays the ledger's client and the executor."""

    window, tell, batch, searched = 2, len, 1, ""

    def __init__(self, folder, budget=2, **spec):
        self.scene, self.file = Scene(folder, budget=budget, **spec), folder / "ledger.db"
        self.who, self.tried, self.warnings = self.scene.join("a"), [], []
        self.marks = DeviceMarks(self, TimeAccount())

    async def announce(self, announcement):
        return self.scene.ledger.do(runners.announce, self.who, announcement)

    async def claim(self, request):
        return self.scene.ledger.do(claims.claim, self.who, request)

    async def report(self, report):
        return self.scene.ledger.do(trials.report, self.who, report)

    async def try_out(self, candidate, _):
        self.tried.append(candidate.key)
        return result(1.0)

    async def run(self):
        async def nothing(*_):
            return []

        ahead = (Candidate(key=key) for key in self.searched)

        async def ask(count, _):
            return [*islice(ahead, count)]

        searcher = SimpleNamespace(
            batch=self.batch, keep_choices=lambda: None, ask=ask, tell=len, gave_up=False
        )
        first, limits = [Candidate(key=key) for key in "pq"], Limits.of(self.scene.run.spec)
        waiting, sheet = SimpleNamespace(pass_on=nothing), TimeAccount()
        device = Device(id="d", kind="cpu", model="model")
        ready = Announcement(device=device, node="node", checked_against="NumPy")
        announcer = Announcer(self, ready, lambda: self.warnings)
        derived = DerivedMetrics(Definition.of(self.scene.run.spec, {}, "cpu"))
        loop = Loop(
            self, searcher, self, derived, first, limits, waiting, announcer, sheet, self.marks
        )
        await asyncio.wait_for(loop.run(), 10)


async def test_a_trial_that_a_restored_ledger_has_lost_is_tried_again(tmp_path):
    saved = io.BytesIO()

    class Restored(Rig):
        async def try_out(self, candidate, limits):
            if not self.tried:
                backup.save(self.file, saved)
            elif self.tried == ["p"]:
                while not self.scene.summary().total:
                    await asyncio.sleep(0)
                backup.restore(io.BytesIO(saved.getvalue()), self.file)
            return await super().try_out(candidate, limits)

    await (rig := Restored(tmp_path)).run()
    assert (rig.tried, rig.scene.summary().total) == (["p", "q", "p"], 2)


async def test_one_reported_while_a_reply_was_on_its_way_is_not(tmp_path):
    on_its_way, reported = asyncio.Event(), asyncio.Event()

    class Slow(Rig):
        async def claim(self, request):
            reply = await super().claim(request)
            if not request.offers:
                on_its_way.set()
                await reported.wait()
            return reply

        async def report(self, report):
            await on_its_way.wait()
            reported.set()
            return await super().report(report)

    await (rig := Slow(tmp_path)).run()
    assert rig.tried == ["p", "q"]


async def test_warnings_from_trials_and_finals_are_there_when_the_run_ends(tmp_path):
    at_the_end = []

    class Doubting(Rig):
        async def try_out(self, candidate, limits):
            self.warnings.append(f"about {candidate.key}")
            return await super().try_out(candidate, limits)

        async def finals(self, candidates, _):
            self.warnings.append("about the finals")
            return [Standing(key=each.key, result=result(1.0)) for each in candidates]

        async def report_finals(self, report):
            self.scene.ledger.do(finals.report, self.who, report)
            at_the_end.append(self.scene.summary())

    await Doubting(tmp_path, finalists=2).run()
    assert at_the_end[0].stage is Stage.FINISHED
    assert at_the_end[0].warnings == ["about p", "about q", "about the finals"]


async def test_a_report_waits_for_the_mark_that_the_device_waits_for(tmp_path):
    calls, device = [], asyncio.Lock()

    class Marking(Rig):
        async def try_out(self, candidate, limits):
            async with device, self.marks(candidate):
                return await super().try_out(candidate, limits)

        async def mark(self, marks):
            for _ in range(10):
                await asyncio.sleep(0)
            calls.append(f"marked {marks.keys[0]}")

        async def report(self, report):
            calls.append(f"reporting {report.key}")
            return await super().report(report)

    await Marking(tmp_path).run()
    assert calls[:3] == ["marked p", "marked q", "reporting p"]


@pytest.mark.parametrize("window", [1, 2, 4])
@pytest.mark.parametrize("batch", [1, 2, 8])
async def test_it_goes_on_asking_whatever_the_window_and_the_batch(tmp_path, window, batch):
    rig = Rig(tmp_path, budget=14, measurement={"finalists": 0})
    rig.window, rig.batch, rig.searched = window, batch, "abcdefghijklmn"
    await rig.run()
    assert "".join(rig.tried) == "pqabcdefghijkl"
