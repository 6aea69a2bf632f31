"""The runner's loop over a real ledger, with no search and no device."""

import asyncio
import io
from types import SimpleNamespace

from isotune.ledger import backup, claims, trials
from isotune.protocol.messages import Limits
from isotune.schema.trial import Candidate
from isotune_runner.app.loop import Loop
from isotune_runner.processes.time_account import TimeAccount
from tests.support.runs import Scene, result


class Rig:
    """Plays the ledger's client and the executor."""

    window, tell = 2, len

    def __init__(self, folder):
        self.scene, self.file = Scene(folder, budget=2), folder / "ledger.db"
        self.who, self.tried = self.scene.join("a"), []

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

        searcher = SimpleNamespace(batch=1, ask=nothing, tell=len)
        first, limits = [Candidate(key=key) for key in "pq"], Limits.of(self.scene.run.spec)
        waiting, sheet = SimpleNamespace(pass_on=nothing), TimeAccount()
        loop = Loop(self, searcher, self, lambda found, _: found, first, limits, waiting, sheet)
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
