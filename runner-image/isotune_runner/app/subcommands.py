"""The subcommands that answer one question, with no ledger. Each reads and prints JSON.

Each imports its own code, since every run first looks for devices and should not pay for more.
"""

import json
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from isotune.protocol.subcommands import (
    BuildQuery,
    Checks,
    DeviceAllocation,
    DeviceQuery,
    Experiment,
    ExportRequest,
    ExportRequests,
    ExportResults,
    ModelExport,
    ProvenanceQuery,
    Refusal,
    Retiming,
)
from isotune.schema.model import Model
from isotune_runner.errors import Unavailable, WorkloadError

if TYPE_CHECKING:
    from isotune_runner.devices.assignment import Assignment

_Request = TypeVar("_Request", Experiment, Retiming)

SUBCOMMANDS = {
    "survey": "rank this machine's devices",
    "versions": "compare the NVIDIA driver's version with NVRTC's",
    "examine": "check a device's timer and guard",
    "interference": "time candidates alone and together",
    "retime": "time two runs' winners by turns",
    "build": "build a run's default configuration, with no GPU",
    "provenance": "list the tools and outside files that a run would use",
    "ship": "write a run's winner into a folder",
}


def answer(subcommand: str, question: str) -> Model:
    try:
        return _ANSWERS[subcommand](question)
    except WorkloadError as error:
        return Refusal(refusal=str(error), bad_input=True)
    except Unavailable as error:
        return Refusal(refusal=str(error))


def _discover(question: str) -> Model:
    from isotune_runner.app.discovery import discover_devices

    return discover_devices(DeviceQuery.model_validate_json(question))


def _versions(_: str) -> Model:
    from isotune_runner.devices.cuda.versions import check_versions

    return Checks(checks=[check_versions()])


def _examine(question: str) -> Model:
    from isotune_runner.app.doctor.device_checks import examine
    from isotune_runner.devices.assignment import allocated

    allocation = DeviceAllocation.model_validate_json(question)

    async def checks() -> Model:
        return Checks(checks=await examine(allocated(allocation)))

    return _on(allocation, checks())


def _interference(question: str) -> Model:
    from isotune_runner.app.interference.experiment import run_experiment

    return _in_a_folder(run_experiment, Experiment.model_validate_json(question))


def _retime(question: str) -> Model:
    from isotune_runner.app.retiming import retime

    return _in_a_folder(retime, Retiming.model_validate_json(question))


def _in_a_folder(
    work: Callable[[_Request, "Assignment", Path], Coroutine[Any, Any, Model]], request: _Request
) -> Model:
    from isotune.host.temporary_folders import temporary_folder
    from isotune_runner.devices.assignment import allocated

    with temporary_folder() as folder:
        return _on(request.allocation, work(request, allocated(request.allocation), folder))


def _build(question: str) -> Model:
    from isotune_runner.processes import parents

    with parents.one_thread():
        from isotune_runner.app.default_build import build_default

        parent = parents.forked()
    return _on(None, build_default(BuildQuery.model_validate_json(question), parent))


def _provenance(question: str) -> Model:
    from pydantic import TypeAdapter

    from isotune_runner.devices.base import DeviceInfo
    from isotune_runner.provenance.record import Record

    query = ProvenanceQuery.model_validate_json(question)
    device = TypeAdapter(DeviceInfo).validate_json(query.device.details)
    return Record(query.definition, device).provenance


def _export(question: str) -> Model:
    from isotune_runner.workloads.adapter import adapter_for

    if "model" in (fields := json.loads(question)):
        whole = ModelExport.model_validate_json(question)
        return adapter_for(whole.definition).export_model(whole)
    if "jobs" not in fields:
        request = ExportRequest.model_validate_json(question)
        return adapter_for(request.definition).export(request)
    requests = ExportRequests.model_validate_json(question)
    return ExportResults(results=[*map(adapter_for(requests.definition).export, requests.each())])


def _on(allocation: DeviceAllocation | None, work: Coroutine[Any, Any, Model]) -> Model:
    import asyncio
    import signal

    from isotune_runner.app.search_process import SearchFailed
    from isotune_runner.processes.channel import ProcessLost
    from isotune_runner.processes.cpu_affinity import give_way
    from isotune_runner.processes.fork_server import ForkServerLost

    async def until_told_to_stop() -> Model:
        task = asyncio.current_task()
        assert task
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        giving_way = asyncio.create_task(give_way(allocation) if allocation else asyncio.sleep(0))
        try:
            return await work
        finally:
            giving_way.cancel()

    try:
        return asyncio.run(until_told_to_stop())
    except (ProcessLost, ForkServerLost, SearchFailed) as error:
        return Refusal(refusal=str(error))
    except asyncio.CancelledError:
        return Refusal(refusal="told to stop")


_ANSWERS = {
    "survey": _discover,
    "versions": _versions,
    "examine": _examine,
    "interference": _interference,
    "retime": _retime,
    "build": _build,
    "provenance": _provenance,
    "ship": _export,
}
