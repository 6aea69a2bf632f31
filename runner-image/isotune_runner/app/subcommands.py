"""The verbs that answer one question, with no ledger. Each reads JSON, and prints a line of it.

Each imports its own code, since every run starts with a survey and should not pay for the rest.
"""

from collections.abc import Coroutine
from typing import Any

from isotune.protocol.subcommands import (
    BuildQuery,
    Checks,
    DeviceQuery,
    Experiment,
    Grant,
    Refusal,
    Shipment,
)
from isotune.schema.model import Model
from isotune_runner.errors import Unavailable, WorkloadError

VERBS = {
    "survey": "rank this machine's devices",
    "versions": "compare the NVIDIA driver's version with NVRTC's",
    "examine": "check a device's timer and guard",
    "interference": "time candidates alone and together",
    "build": "build a run's default configuration, with no GPU",
    "ship": "write a run's winner into a folder",
}


def answer(verb: str, question: str) -> Model:
    try:
        return _ANSWERS[verb](question)
    except WorkloadError as error:
        return Refusal(refusal=str(error), bad_input=True)
    except Unavailable as error:
        return Refusal(refusal=str(error))


def _survey(question: str) -> Model:
    from isotune_runner.app.discovery import survey

    return survey(DeviceQuery.model_validate_json(question))


def _versions(_: str) -> Model:
    from isotune_runner.app.doctor.versions import check_versions

    return Checks(checks=[check_versions()])


def _examine(question: str) -> Model:
    from isotune_runner.app.doctor.device_checks import examine
    from isotune_runner.devices.assignment import granted

    grant = Grant.model_validate_json(question)

    async def checks() -> Model:
        return Checks(checks=await examine(granted(grant)))

    return _on(grant, checks())


def _interference(question: str) -> Model:
    import tempfile
    from pathlib import Path

    from isotune_runner.app.interference.experiment import conduct
    from isotune_runner.devices.assignment import granted

    experiment = Experiment.model_validate_json(question)
    with tempfile.TemporaryDirectory(prefix="isotune-") as folder:
        return _on(experiment.grant, conduct(experiment, granted(experiment.grant), Path(folder)))


def _build(question: str) -> Model:
    from isotune_runner.app.validation.default_build import build_default

    return build_default(BuildQuery.model_validate_json(question))


def _ship(question: str) -> Model:
    from isotune_runner.app.export import ship

    return ship(Shipment.model_validate_json(question))


def _on(grant: Grant, work: Coroutine[Any, Any, Model]) -> Model:
    import asyncio
    import signal

    from isotune_runner.app.search_process import SearchFailed
    from isotune_runner.processes.channel import Lost
    from isotune_runner.processes.cpu_affinity import give_way
    from isotune_runner.processes.fork_server import NurseryLost

    async def until_told_to_stop() -> Model:
        task = asyncio.current_task()
        assert task
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        giving_way = asyncio.create_task(give_way(grant))
        try:
            return await work
        finally:
            giving_way.cancel()

    try:
        return asyncio.run(until_told_to_stop())
    except (Lost, NurseryLost, SearchFailed) as error:
        return Refusal(refusal=str(error))
    except asyncio.CancelledError:
        return Refusal(refusal="told to stop")


_ANSWERS = {
    "survey": _survey,
    "versions": _versions,
    "examine": _examine,
    "interference": _interference,
    "build": _build,
    "ship": _ship,
}
