"""The workload, executor and strategy that a definition names. Each is imported only if chosen."""

import contextlib
import importlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from isotune.protocol.messages import Definition, Registration
from isotune.protocol.warning_codes import CodedWarning, WarningCode
from isotune.schema.model import FieldError
from isotune.schema.trial import Candidate
from isotune.space.configurations import Configurations, space_of
from isotune_runner.build import nvrtc
from isotune_runner.devices import backend
from isotune_runner.devices.base import Backend, DeviceInfo
from isotune_runner.errors import Unavailable, WorkloadError
from isotune_runner.measure.executor import Executor, ExecutorContext
from isotune_runner.search.base import Strategy


class Catalog:
    """`start_executor` is called in the runner, and the rest in its fork servers or below."""

    def load_backend(self, definition: Definition) -> Backend:
        """In the workers' parent, with all that a new worker would otherwise do for itself."""
        if definition.workload.kernel or definition.workload.tvm:
            importlib.import_module("isotune_runner.measure.device_session")
            if definition.kind == "cpu":
                from isotune_runner.devices.cpu.backend import timing_loop

                with contextlib.suppress(Unavailable):  # The first worker will say so.
                    timing_loop()
        return backend(definition.kind)

    def load_workload(self, definition: Definition, folder: Path, device: DeviceInfo) -> Any:
        """`folder` holds the run's files."""
        # A user's reference would open GPU 0. NVRTC and TVM are told the architecture.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        if device.cuda_version and (definition.workload.kernel or definition.workload.tvm):
            # Before a user's code can import PyTorch, which would load its own NVRTC.
            nvrtc.require_driver(device.cuda_version)
        if definition.workload.kernel:
            from isotune_runner.workloads import kernel

            return kernel.load(definition, folder, device)
        if not definition.workload.tvm:
            return None
        try:
            from isotune_runner.workloads.tvm import scheduling as tvm
        except ModuleNotFoundError as error:
            raise Unavailable(
                f"a tvm workload needs {error.name}; in isotune's folder, run: pip install '.[tvm]'"
            ) from None
        return tvm.load(definition.workload.tvm, folder, device)

    def default(self, workload: Any, definition: Definition) -> tuple[Candidate, Sequence[str]]:
        """The default candidate, and any warning about it."""
        if definition.workload.tvm:
            return workload.default(), []
        space = _space(definition)
        broken = "The default configuration breaks a constraint, so the first valid one stands in."
        warning = CodedWarning(broken, WarningCode.DEFAULT_UNUSABLE)
        return space.default(), [] if space.default_is_valid else [warning]

    async def start_executor(self, context: ExecutorContext) -> Executor:
        module = importlib.import_module(
            f"isotune_runner.workloads.{context.definition.workload.kind}.executor"
        )
        executor: Executor = await module.start(context)
        return executor

    def make_strategy(
        self, workload: Any, registration: Registration, seed: int, threads: int
    ) -> Strategy:
        definition = registration.definition
        if definition.workload.tvm or definition.strategy == "evolutionary":
            from isotune_runner.workloads.tvm.scheduling.evolutionary import Evolutionary

            return Evolutionary(workload, seed, threads)
        from isotune_runner.search import choice

        return choice.make(
            definition.strategy,
            _space(definition),
            goal=definition.objective.goal,
            budget=registration.limits.max_trials,
            seed=seed,
            earlier=registration.earlier,
        )


def _space(definition: Definition) -> Configurations:
    try:
        return space_of(definition.workload, definition.space, definition.files)
    except FieldError as error:
        raise WorkloadError(f"{error.field}: {error}") from None
