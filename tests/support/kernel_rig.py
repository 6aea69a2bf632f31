"""The real executor of `kernel` workloads, with no ledger or search around it."""

import asyncio
import contextlib
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path

from isotune.protocol.messages import Definition, Limits
from isotune.schema.run import TuningRun
from isotune.schema.trial import Candidate
from isotune_runner.check.preparation import write_files
from isotune_runner.devices import backend, host
from isotune_runner.devices.assignment import Assignment
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.worker import discover
from isotune_runner.processes.fork_server import CpuPlacement, fork_server
from isotune_runner.processes.pauses import PausableProcesses
from isotune_runner.workloads.kernel import executor, workload


class Rig:
    """Its two fork servers serve many runs, which saves each test the start of two interpreters."""

    def __init__(self, folder):
        self._folder, self._loop, self._stack = (
            folder,
            asyncio.Runner(),
            contextlib.AsyncExitStack(),
        )
        self._workers, self._builders = (
            self._loop.run(self._stack.enter_async_context(fork_server())) for _ in range(2)
        )
        self._devices, self._children = {}, []
        for each in (self._workers, self._builders):
            each.fork = self._noting(each.fork)

    def start(self, document, core=None):
        """With `core`, a device on the host has that one alone."""
        self._loop.run(self._start(TuningRun.model_validate(document).spec, core))
        return self

    def attempt(self, baseline=False, **parameters):
        return self.try_out(self.candidate(baseline=baseline, **parameters))

    def candidate(self, baseline=False, default=False, **parameters):
        chosen = self._context.default.parameters | parameters
        key = "baseline" if baseline else f"{zlib.crc32(repr(chosen).encode()):x}"
        return Candidate(key=key, parameters=chosen, baseline=baseline, default=default)

    def try_out(self, candidate, **limits):
        limits = self._context.limits.model_copy(update=limits)
        return self._loop.run(self.executor.try_out(candidate, limits))

    def finals(self, *candidates):
        return self._loop.run(self.executor.finals(candidates, self._context.limits))

    def outcomes(self, **values):
        [(name, among)] = values.items()
        return [self.attempt(**{name: each}).outcome for each in among]

    def close(self):
        self._loop.run(self._stop_children())
        self._loop.run(self._stack.aclose())
        self._loop.close()

    async def _start(self, spec, core):
        await self._stop_children()
        kind, placement = spec.workload.kernel.kinds()[0], CpuPlacement(host.allowed_cores())
        definition = Definition.of(spec, spec.files, kind)
        await self._workers.prepare(backend, kind)
        if kind not in self._devices:
            self._devices[kind] = (await discover(self._workers, placement))[0]
        definition = definition.on(self._devices[kind].public())
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        write_files(spec.files, folder / "files")
        await self._builders.prepare(
            workload.load, definition, folder / "files", self._devices[kind]
        )
        device = self._devices[kind]
        device = device if core is None else replace(device, cores=(core,))
        first = {each.name: each.first() for each in spec.space.parameters}
        self._context = ExecutorContext(
            definition=definition,
            limits=Limits.of(spec),
            default=Candidate(key="default", parameters=first, default=True),
            files=folder / "files",
            folder=folder,
            assignment=Assignment(device, placement.cores, 1),
            placements=[placement],
            pausable=PausableProcesses(),
            workers=self._workers,
            builders=self._builders,
        )
        self.executor = await executor.start(self._context)

    def _noting(self, fork):
        async def noted(placement):
            self._children.append(await fork(placement))
            return self._children[-1]

        return noted

    async def _stop_children(self):
        while self._children:
            if (child := self._children.pop()).alive:
                await child.stop()
