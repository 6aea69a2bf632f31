"""Starts the executor for a Python function, with or without a Triton kernel to force."""

from pathlib import Path
from typing import Any

from isotune.protocol.messages import Definition
from isotune.protocol.warning_codes import CodedWarning, WarningCode
from isotune.schema.workloads.python import PythonWorkload
from isotune_runner.devices import monitor_of
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.measurer import Measurer
from isotune_runner.workloads.adapter import WorkloadAdapter
from isotune_runner.workloads.python.executor import FIELD, PATIENCE, PythonExecutor
from isotune_runner.workloads.python.loader import FunctionLoader


class PythonAdapter(WorkloadAdapter):
    def load(self, definition: Definition, folder: Path, device: DeviceInfo) -> Any:
        if not definition.workload.of(PythonWorkload).triton:
            return None
        from isotune_runner.workloads.python.triton.compiler import Compiler

        return Compiler(device)

    async def start_executor(self, context: ExecutorContext) -> PythonExecutor:
        definition = context.definition
        workload, sampling = definition.workload.of(PythonWorkload), definition.sampling
        monitor = monitor_of(device := context.assignment.device)
        if sampling.cache == "cold" and not monitor.flusher():
            raise WorkloadError(
                f"spec.measurement.cache: isotune has no way into a function's {device.kind} "
                "context, so it can't flush that device's cache; remove it"
            )
        if sampling.clock == "device" and not monitor.call_timer():
            raise WorkloadError(
                f"spec.measurement.clock: on {device.kind}, only the wall can time a function; "
                "remove it, or set device.kind: cuda"
            )
        loader, kind = FunctionLoader(definition, context.files), PythonExecutor
        if workload.triton:
            from isotune_runner.workloads.python.triton.executor import TritonExecutor, with_list
            from isotune_runner.workloads.python.triton.loader import TritonLoader

            loader, kind = TritonLoader(definition, context.files), TritonExecutor
        try:
            measurer = await Measurer.start(context, loader)
            if definition.space_is_found:
                definition = await with_list(definition, measurer)
                context = context.defined_by(definition, self.default(None, definition)[0])
            default = context.default.values
            names = await measurer.ask_loader(*PATIENCE, FunctionLoader.names, default)
        except CandidateError as error:
            raise WorkloadError(f"{FIELD}: loading its files failed: {error}") from None
        executor = kind(context, measurer, names["inputs"])
        if unused := [name for name in default if not any(name in n for n in names.values())]:
            nor = ", nor is it a constexpr or a launch option of the kernel" * bool(workload.triton)
            text = f"No function names the parameter {', '.join(unused)}{nor}."
            executor.warnings.append(CodedWarning(text, WarningCode.UNUSED_PARAMETER))
        if not monitor.synchronizer():
            text = f"On {device.kind}, only work that the function waits for is timed."
            executor.warnings.append(CodedWarning(text, WarningCode.UNTIMED_WORK))
        await executor.prepare_any(executor.prepare)
        return executor
