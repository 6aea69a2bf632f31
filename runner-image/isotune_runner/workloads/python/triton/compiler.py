"""What a builder holds for Triton. It has no driver, and has run none of the user's files."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from isotune.schema.trial import Outcome
from isotune.triton import internals
from isotune_runner.build.binaries import Binaries
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import CandidateError, Unavailable, WorkloadError
from isotune_runner.workloads.python.faults import describe_build

FIELD = "spec.workload.python.triton"


@dataclass(frozen=True)
class Request:
    key: str
    name: str
    """The kernel's."""
    packed: bytes
    is_tuned: bool


@dataclass(frozen=True)
class Built:
    metrics: dict[str, float] = field(default_factory=dict)
    refusal: CandidateError | None = None


def binaries_beside(files: Path) -> Binaries:
    """By a source's key: its binary, or why only the worker can compile it."""
    return Binaries(files.with_name("binaries"))


def failure_of(key: str) -> tuple[str, str]:
    """Under this, the same store has a `CandidateError`."""
    return "failure", key


@contextlib.contextmanager
def importing_triton() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise Unavailable(
            f"Triton can't be imported ({error}). Install isotune's extra triton; in a cluster, "
            "set spec.runner.image to the image isotune-runner-triton"
        ) from None
    except internals.Unsupported as error:
        raise WorkloadError(f"{FIELD}: {error}") from None


class Compiler:
    def __init__(self, files: Path, device: DeviceInfo) -> None:
        self._binaries, self._device = binaries_beside(files), device
        if not device.on_host:
            with importing_triton():
                internals.prepare_compiler(device.max_shared_memory_per_block)

    def build(self, request: Request) -> Built:
        try:
            found = self._binaries.once(request.key, lambda: _compiled(request.packed))
        except internals.TooMuchSharedMemory as error:
            [needed], most = error.args, self._device.max_shared_memory_per_block
            message = (
                f"{request.name} needs {needed} bytes of shared memory, and {self._device.model} "
                f"has {most}; smaller blocks or fewer stages need less"
            )
            return Built(
                {"shared_memory_bytes": needed}, CandidateError(Outcome.LAUNCH_FAILED, message)
            )
        except Exception as error:
            message = f"{request.name}: {describe_build(error)}"
            return Built(refusal=CandidateError(Outcome.BUILD_FAILED, message))
        return Built({} if isinstance(found, str) else found.metrics)


def _compiled(packed: bytes) -> internals.Binary | str:
    try:
        return internals.compile_packed(packed)
    except internals.NotPortable as error:
        return str(error)
