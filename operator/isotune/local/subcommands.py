"""Asks the runner's program for what needs a driver or a compiler."""

import contextlib
import subprocess
import tempfile
from collections.abc import Mapping
from typing import TypeVar

from pydantic import ValidationError

from isotune.host import cores
from isotune.local.runner_process import RUNNER
from isotune.protocol.subcommands import DeviceQuery, Discovery, Refusal
from isotune.schema.model import Model
from isotune.schema.spec import Spec

_Answer = TypeVar("_Answer", bound=Model)
_STOPPING_SECONDS = 10


class SubcommandFailed(Exception):
    def __init__(self, message: str, bad_input: bool = False) -> None:
        super().__init__(message)
        self.bad_input = bad_input


def query_for(spec: Spec) -> DeviceQuery:
    query = DeviceQuery(
        kind=spec.device_kind,
        model=None if spec.workload.chosen.is_recorded else spec.device.model,
        whole=spec.isolation.policy == "Strict",
        mps=bool(spec.isolation.allow_mps or spec.workload.chosen.is_recorded),
    )
    return _with_cores(query)


def _with_cores(query: DeviceQuery) -> DeviceQuery:
    """The runner's program inherits fewer, if this process has stepped aside."""
    return query.model_copy(update={"cores": len(cores.allowed())})


def discover_for(spec: Spec, environment: Mapping[str, str]) -> Discovery:
    return discover_devices(query_for(spec), environment)


def discover_devices(query: DeviceQuery, environment: Mapping[str, str]) -> Discovery:
    try:
        return ask("survey", _with_cores(query), Discovery, environment)
    except SubcommandFailed as error:
        return Discovery(devices=[], notes=[f"looking for devices failed: {error}"])


def ask(
    subcommand: str,
    question: Model,
    kind: type[_Answer],
    environment: Mapping[str, str],
    *,
    aloud: bool = False,
) -> _Answer:
    """With `aloud`, its progress goes to our standard error."""
    with tempfile.TemporaryFile() as asked:
        asked.write(question.model_dump_json().encode())
        asked.seek(0)
        process = subprocess.Popen(
            [*RUNNER, subcommand],
            stdin=asked,
            stdout=subprocess.PIPE,
            stderr=None if aloud else subprocess.PIPE,
            text=True,
            errors="replace",
            env=environment,
            start_new_session=True,
        )
    with process:
        try:
            printed, said = process.communicate()
        except KeyboardInterrupt:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_STOPPING_SECONDS)
            process.kill()
            raise
    if process.returncode:
        last = (said or "").strip().rpartition("\n")[2]
        raise SubcommandFailed(
            f"the runner's program ended with exit code {process.returncode}. {last}"
        )
    # A driver may print, too.
    line = printed.strip().rpartition("\n")[2]
    try:
        refusal = Refusal.model_validate_json(line)
    except ValidationError:
        return kind.model_validate_json(line)
    raise SubcommandFailed(refusal.refusal, refusal.bad_input)
