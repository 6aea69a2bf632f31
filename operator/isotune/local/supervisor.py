"""Serves the ledger to runner processes, and keeps one on each device while there is work."""

import asyncio
import secrets
import select
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from aiohttp import web

from isotune.host import cores
from isotune.host.temporary_folders import temporary_folder
from isotune.ledger import claims, crashes, runners, runs, trials
from isotune.ledger.database import Ledger, StorageError, Transaction
from isotune.ledger.health import Health
from isotune.ledger.routes import runner_application
from isotune.ledger.runners import Identity
from isotune.ledger.summary import Summary, summarize
from isotune.local.gate import Gate
from isotune.local.reservation import Reservation
from isotune.local.runner_process import RunnerProcess
from isotune.protocol.messages import Stage
from isotune.protocol.subcommands import (
    EXIT_UNAVAILABLE,
    DeviceAllocation,
    RunnerConfig,
    last_words,
)
from isotune.results.progress_messages import ProgressMessages, state_of
from isotune.schema.names import LEDGER_VARIABLE, TOKEN_FILE_VARIABLE
from isotune.schema.reasons import Cause
from isotune.schema.trial import Trial

_BARREN_STARTS = 3
_HEALTH_SECONDS = 2
_SUMMARY_SECONDS = 0.5


class LocalSupervisor:
    def __init__(
        self,
        ledger: Ledger,
        uid: str,
        reservations: Sequence[Reservation],
        environment: Mapping[str, str],
        early: RunnerProcess,
    ) -> None:
        self._early = [early]
        self._ledger, self._uid = ledger, uid
        # A loss of power would end the runners too, and their claims with them. Reports are synced.
        ledger.unsynced = claims.claim, crashes.mark, _look, summarize
        self._reservations, self._environment = list(reservations), environment
        self._tokens: dict[str, Identity] = {}
        self._changed = asyncio.Event()
        self._cursor = 0
        self._news = ProgressMessages()
        self._borrowed: Sequence[int] = ()
        self._gate: int | None = None

    def work(
        self,
        on_trial: Callable[[Trial], None],
        say: Callable[[str], None],
        on_summary: Callable[[Summary], None],
    ) -> None:
        """Until the run has finished. If interrupted, it stops its runners first."""
        self._on_summary = on_summary
        first, gate = self._reservations[0], None
        if first.allocation.cores and not first.allocation.spare:
            gate, self._borrowed = Gate(), first.allocation.cores
            allocation = first.allocation.model_copy(update={"gate": gate.descriptor})
            self._reservations[0], self._gate = (
                replace(first, allocation=allocation),
                gate.descriptor,
            )
        cores.step_aside(otherwise=self._borrowed)
        with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(gate)) as loop:
            try:
                loop.run(self._run(on_trial, say))
            except (StorageError, OSError, ExceptionGroup) as error:
                if not isinstance(cause := _first(error), StorageError | OSError):
                    raise
                advice = "Once that is mended, the same command carries on."
                raise StorageError(f"{cause}. {advice}") from None

    async def _run(self, on_trial: Callable[[Trial], None], say: Callable[[str], None]) -> None:
        self._cursor = (await self._summary()).total
        application = runner_application(
            self._ledger, self._identify, lambda _: self._changed.set()
        )
        server = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await server.setup()
        with (
            temporary_folder() as folder,
            # A socket's path may have only 107 bytes, which TMPDIR alone can exceed.
            temporary_folder("/tmp") as near,
        ):
            socket = near / "socket"
            await web.UnixSite(server, socket).start()
            try:
                async with asyncio.TaskGroup() as tasks:
                    chores = (self._watch(on_trial, say), self._give_way(), self._mind_the_disk())
                    aside = [tasks.create_task(chore) for chore in (*chores, self._keep_posted())]
                    while (await self._summary()).stage is not Stage.FINISHED:
                        await self._round(folder, socket)
                    for task in aside:
                        task.cancel()
            finally:
                await server.cleanup()
                self._ledger.do(runners.release, self._uid)
                self._pass_on(self._ledger.do(trials.arrived, self._uid, self._cursor), on_trial)

    async def _round(self, folder: Path, socket: Path) -> None:
        async with asyncio.TaskGroup() as tasks:
            slots = [
                tasks.create_task(self._use_device(each, folder, socket))
                for each in self._reservations
            ]
        causes = [cause for slot in slots if (cause := slot.result())]
        if causes and (await self._summary()).stage is not Stage.FINISHED:
            await self._ledger.call(runs.fail, self._uid, causes[0])

    async def _use_device(
        self, reservation: Reservation, folder: Path, socket: Path
    ) -> Cause | None:
        cause = await self._keep_runner_going(reservation.allocation, folder, socket)
        # Other runs need not wait for our finals. The last device is kept, in case work is left.
        if len(self._reservations) > 1:
            self._reservations.remove(reservation)
            reservation.lock.close()
        return cause

    async def _keep_runner_going(
        self, allocation: DeviceAllocation, folder: Path, socket: Path
    ) -> Cause | None:
        """Keeps a runner on one device. Returns the cause if it had to give up."""
        barren = 0
        while True:
            before = (await self._summary()).total
            who = Identity(self._uid, secrets.token_hex(16))
            code, output = await self._one_runner(who, allocation, folder, socket)
            cause = last_words(code, output)
            blamed = code and await self._ledger.call(
                crashes.record_crash, self._uid, who.runner, cause
            )
            await self._ledger.call(runners.release, self._uid, [who.runner])
            after = await self._summary()
            spare = code == 0 and after.stage in (Stage.DRAINING, Stage.FINALS)
            if after.stage is Stage.FINISHED or spare or who.runner in after.gave_up:
                return None
            barren = 0 if after.total > before or blamed else barren + 1
            if code == EXIT_UNAVAILABLE or barren == _BARREN_STARTS:
                return cause

    async def _one_runner(
        self, who: Identity, allocation: DeviceAllocation, folder: Path, socket: Path
    ) -> tuple[int, str]:
        token = secrets.token_hex()
        self._tokens[token] = who
        (token_file := folder / who.runner).write_text(token)
        ours = {
            LEDGER_VARIABLE: f"unix:{socket}",
            TOKEN_FILE_VARIABLE: str(token_file),
            # So that a runner that is killed leaves no files.
            "TMPDIR": str(folder),
        }
        process = self._early.pop() if self._early and allocation.gate is None else None
        inherited = [] if allocation.gate is None else [allocation.gate]
        with process or RunnerProcess(self._environment, inherited) as runner:
            return await runner.work(RunnerConfig(allocation=allocation, variables=ours))

    async def _identify(self, token: str) -> Identity | None:
        return self._tokens.get(token)

    async def _summary(self) -> Summary:
        summary = await self._ledger.call(summarize, self._uid)
        assert summary
        return summary

    async def _watch(self, on_trial: Callable[[Trial], None], say: Callable[[str], None]) -> None:
        while await self._changed.wait():
            self._changed.clear()
            # On the ledger's own thread, or each would wait for the other's lock.
            arrived, state = await self._ledger.call(_look, self._uid, self._cursor)
            self._pass_on(arrived, on_trial)
            for line in self._news.of(state):
                say(line)
                self._post()

    async def _keep_posted(self) -> None:
        while True:
            await asyncio.sleep(_SUMMARY_SECONDS)
            # The gate lets the loop through during a long timing, but only for the ledger's sake.
            if self._gate is None or select.select([self._gate], [], [], 0)[0]:
                self._post()

    def _post(self) -> None:
        if summary := self._ledger.do(summarize, self._uid):
            self._on_summary(summary)

    async def _give_way(self) -> None:
        while True:
            await asyncio.sleep(cores.LOOK_SECONDS)
            cores.step_aside(otherwise=self._borrowed)

    async def _mind_the_disk(self) -> None:
        """Runners would retry for many minutes, with nothing on the screen."""
        health = Health(self._ledger)
        while not health.trouble:
            await asyncio.sleep(_HEALTH_SECONDS)
            await health.look()
        raise StorageError(health.trouble)

    def _pass_on(self, arrived: Sequence[Trial], on_trial: Callable[[Trial], None]) -> None:
        for trial in arrived:
            self._cursor += 1
            on_trial(trial)


def _look(db: Transaction, uid: str, cursor: int) -> tuple[list[Trial], list[str]]:
    return trials.arrived(db, uid, cursor), state_of(db, uid)


def _first(error: Exception) -> Exception:
    return _first(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error
