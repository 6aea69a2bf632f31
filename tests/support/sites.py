"""Executors on a real `cpu` device, without a ledger or a search."""

import contextlib
import tempfile
import textwrap
from pathlib import Path

from isotune.protocol.messages import Definition, Limits
from isotune.schema.run import TuningRun
from isotune.schema.trial import Candidate
from isotune_runner.check import preparation
from isotune_runner.devices import host
from isotune_runner.devices.assignment import Assignment
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.memory.host import HostMemory
from isotune_runner.processes.fork_server import fork_server
from isotune_runner.processes.pauses import PausableProcesses
from isotune_runner.workloads.adapter import adapter_for
from tests.support.runs import manifest

CORE = host.allowed_cores()[-1]


class Trials:
    def __init__(self, executor, context):
        self.executor, self.context, self._count = executor, context, 0

    def finals(self, *ways):
        """Of configurations with one parameter, `way`. The last is the one to beat."""
        candidates = [
            Candidate(key=way, parameters={"way": way}, default=way == ways[-1]) for way in ways
        ]
        return self.executor.finals(candidates, self.context.limits)

    def __call__(self, limits=None, baseline=False, **parameters):
        self._count += 1
        candidate = Candidate(
            key=str(self._count),
            number=self._count,
            parameters=self.context.default.parameters | parameters,
            baseline=baseline,
        )
        return self.executor.try_out(candidate, self.context.limits.model_copy(update=limits))


@contextlib.asynccontextmanager
async def executors(folder):
    """Gives a function that starts an executor for a workload, its files and its defaults."""
    async with fork_server() as workers:

        async def start(workload, files, defaults, **spec):
            files = {name: textwrap.dedent(text).lstrip() for name, text in files.items()}
            space = {"parameters": [{"name": n, "values": [v]} for n, v in defaults.items()]}
            spec = {"measurement": {"maxSamples": 3, "prune": False}, "space": space} | spec
            run = TuningRun.model_validate(manifest(workload=workload, files=files, **spec))
            own = Path(tempfile.mkdtemp(dir=folder))
            preparation.write_files(files, own / "files")
            device = DeviceInfo("cpu", "here", "any", on_host=True, cores=(CORE,))
            assignment, pausable = (
                Assignment(device, host.allowed_cores()[:-1], 2),
                PausableProcesses(),
            )
            context = ExecutorContext(
                Definition.of(run.spec, files, "cpu"),
                Limits.of(run.spec),
                Candidate(key="default", parameters=defaults, default=True),
                own / "files",
                own,
                assignment,
                assignment.placements(pausable),
                pausable,
                workers,
                workers,
            )
            return Trials(await adapter_for(context.definition).start_executor(context), context)

        yield start


class Cgroup:
    """The files of a memory cgroup, which a test or its candidate fills in."""

    def __init__(self, folder, version=2, limit=2**30, used=2**28):
        self._proc, self._mount = folder / "proc", folder / "cgroup"
        (self._proc / "self").mkdir(parents=True)
        (self._proc / "self/cgroup").write_text("0::/pod/ours" if version == 2 else "4:memory:/pod")
        self.folder = self._mount / ("pod" if version == 2 else "memory")
        self.folder.mkdir(parents=True)
        names = {
            1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control"),
            2: ("memory.max", "memory.current", "memory.events"),
        }
        self.limit, self.usage, self.events = (self.folder / name for name in names[version])
        self.limit.write_text(f"{limit}\n")
        self.usage.write_text(f"{used}\n")

    def memory(self):
        return HostMemory(self._proc, self._mount)
