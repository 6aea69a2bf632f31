"""One runner's life: it registers, takes its device, starts its processes and runs the loop."""

import asyncio
import contextlib
import logging
import os
import platform
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from isotune.protocol.client import LedgerClient
from isotune.protocol.messages import Announcement, Departure, Registration, Stage
from isotune.schema.trial import Candidate
from isotune_runner.app.announcer import Announcer
from isotune_runner.app.derived_metrics import DerivedMetrics
from isotune_runner.app.device_marks import DeviceMarks
from isotune_runner.app.loading import load_workload
from isotune_runner.app.loop import Loop
from isotune_runner.app.search_process import Searcher, SearchFailed
from isotune_runner.app.wait_reporter import WaitReporter
from isotune_runner.build.builder_pods import BuilderPods
from isotune_runner.build.cache import BuildCache
from isotune_runner.check import preparation
from isotune_runner.devices import device_requirements, host
from isotune_runner.devices.assignment import Assignment, for_pod
from isotune_runner.devices.base import Backend, DeviceInfo
from isotune_runner.errors import NotExclusive
from isotune_runner.measure.executor import ExecutorContext, FindsSpace, Recorded
from isotune_runner.measure.worker import discover
from isotune_runner.processes.channel import ProcessLost
from isotune_runner.processes.cpu_quota import quota_of_pod
from isotune_runner.processes.fork_server import (
    CpuPlacement,
    ForkServer,
    fork_server,
)
from isotune_runner.processes.parents import Parent
from isotune_runner.processes.time_account import TimeAccount
from isotune_runner.provenance.cache_scope import open_cache
from isotune_runner.provenance.record import Record
from isotune_runner.search.earlier_choices import EarlierChoices
from isotune_runner.workloads.adapter import WorkloadAdapter, adapter_for

_log = logging.getLogger(__name__)

_Answer = TypeVar("_Answer")
_RECORDED = (
    "isotune",
    "apache-tvm",
    "nvidia-cuda-nvrtc",
    "nvidia-cuda-nvrtc-cu12",
    "torch",
    "triton",
)


@dataclass(frozen=True)
class Runner:
    ledger: LedgerClient
    node: str
    folder: Path
    """Its own, and temporary."""
    assignment: Assignment | None
    """None in a pod, which finds its device itself."""
    adapter: WorkloadAdapter | None = None
    """In place of the registry's."""
    time_account: TimeAccount = field(default_factory=TimeAccount)
    parents: tuple[Parent | None, Parent | None] = (None, None)
    """Of its workers and of its builders, if they have been started."""

    async def run(self) -> None:
        registration = await self.ledger.register()
        if registration.stage is Stage.FINISHED:
            return
        try:
            first, second = self.parents
            async with fork_server(first) as for_workers, fork_server(second) as for_builders:
                with self.time_account.doing("starting"):
                    loop = await self._start(registration, for_workers, for_builders)
                await loop.run()
        except NotExclusive as error:
            # It ends well, so that nothing starts another on the same device.
            _log.warning("giving up a device that stayed busy: %s", error)
            await self.ledger.leave(Departure(busy=str(error)))

    async def _start(
        self,
        registration: Registration,
        for_workers: ForkServer[None],
        for_builders: ForkServer[None],
    ) -> Loop:
        definition = registration.definition
        adapter = self.adapter or adapter_for(definition)
        preparing = asyncio.ensure_future(for_workers.prepare(adapter.load_backend, definition))
        preparing.add_done_callback(lambda done: done.cancelled() or done.exception())
        assignment = self.assignment or await self._find_device(await preparing, registration)
        device, pausable = assignment.device, assignment.pausable()
        definition = definition.on(device.public())
        registration = registration.model_copy(update={"definition": definition})
        doubts = await asyncio.to_thread(
            device_requirements.check, device, definition, registration.limits
        )
        placements = assignment.placements(pausable)
        _log.info("on %s (%s); builders: %d", device.id, device.model, len(placements))
        host.pin(assignment.spare or device.cores)

        # Nothing is timed yet, so the slowest import may have the device's cores.
        for_builders.pin(device.cores or assignment.spare)
        builders, record = await asyncio.gather(
            load_workload(adapter, for_builders, definition, device, self.folder),
            asyncio.to_thread(Record, definition, device),
        )
        builders.pin(assignment.spare or device.cores)
        workers = await preparing
        found = None
        if definition.workload.chosen.finds_problems():
            found = await _in_a_child(builders, placements[0], adapter.problems)
            definition = definition.model_copy(update={"problems": found})
            registration = registration.model_copy(update={"definition": definition})
        default, warnings = await _in_a_child(builders, placements[0], adapter.default, definition)
        cache = pods = None
        if definition.workload.chosen.compiles():
            cache = open_cache(definition, device, record, self.folder)
            described = TypeAdapter(DeviceInfo).dump_json(device).decode()
            pods = BuilderPods(registration.build_key, described, cache.scope)
        waiting = WaitReporter(self.ledger, self.time_account)
        marks = DeviceMarks(self.ledger, self.time_account)
        context = ExecutorContext(
            definition,
            registration.limits,
            default,
            self.folder / "files",
            self.folder,
            assignment,
            placements,
            pausable,
            workers,
            builders,
            waiting,
            marks,
            self.time_account,
            cache,
            pods,
        )
        executor = await adapter.start_executor(context)
        if isinstance(executor, FindsSpace):
            definition, default = executor.context.definition, executor.context.default
            registration = registration.model_copy(update={"definition": definition})
        announcer = Announcer(
            self.ledger,
            Announcement(
                device=executor.device if isinstance(executor, Recorded) else device.public(),
                node=self.node,
                versions=_versions(*_RECORDED, *["onnxruntime"] * bool(found)),
                provenance=record.provenance,
                problems=found,
                checked_against=executor.checked_against,
            ),
            lambda: [
                *(*doubts, *warnings, *executor.warnings, *record.warnings()),
                *(pods.warnings if pods else ()),
            ],
        )
        await announcer.pass_on()
        threads = min(len(placements), len(placements[0].cores))
        earlier = _earlier_choices(cache, registration, record) if cache else None
        searcher = Searcher(builders, placements[0], adapter, registration, threads, earlier)
        first = [] if definition.problems else [default]  # Else the search gives each problem's.
        if first and definition.workload.chosen.has_baseline():
            first.insert(0, Candidate(key="baseline", parameters=default.parameters, baseline=True))
        derived, limits = DerivedMetrics(definition), registration.limits
        return Loop(
            self.ledger,
            searcher,
            executor,
            derived,
            first,
            limits,
            waiting,
            announcer,
            self.time_account,
            marks,
            pods,
        )

    async def _find_device(
        self, workers: ForkServer[Backend], registration: Registration
    ) -> Assignment:
        found = await discover(workers, CpuPlacement(tuple(os.sched_getaffinity(0))))
        turn = zlib.crc32(registration.run.encode()) + registration.place
        return for_pod(found, registration.definition.cores, turn, self.node, quota_of_pod())


def _earlier_choices(
    cache: BuildCache, registration: Registration, record: Record
) -> EarlierChoices | None:
    limits, ordinal = registration.limits, registration.ordinal
    if ordinal >= limits.runners:
        return None  # It takes over in the middle of a search.
    given = registration.definition.model_dump_json(), record.provenance.model_dump_json()
    bounds = limits.max_trials, limits.runners, limits.timeout, limits.build_timeout
    return EarlierChoices(cache, (given, registration.earlier, bounds, ordinal))


async def _in_a_child(
    builders: ForkServer[Any],
    placement: CpuPlacement,
    ask: Callable[..., _Answer],
    *arguments: object,
) -> _Answer:
    child = await builders.fork(placement)
    try:
        found = await child.call(preparation.PATIENCE_SECONDS, ask, *arguments)
    except ProcessLost as error:
        raise SearchFailed(f"the process that chose the default {error}") from None
    await child.stop()
    return found


def _versions(*names: str) -> dict[str, str]:
    """Of what decides a candidate's key and its code, or gives a model's right outputs."""
    found = {"python": platform.python_version()}
    for name in names:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
