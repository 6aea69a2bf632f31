"""What a builder holds for Triton. It has no driver, and has run none of the user's files."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from isotune.schema.trial import Outcome
from isotune.triton import internals
from isotune_runner.build import cache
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
    binary: internals.Binary | None = None
    not_portable: str = ""
    """Why only the worker can compile it."""
    too_large: int = 0
    """The bytes of shared memory that it needs, if the device has fewer."""

    @property
    def metrics(self) -> dict[str, float]:
        if self.binary:
            return self.binary.metrics
        return {"shared_memory_bytes": self.too_large} if self.too_large else {}


def binaries_beside(files: Path) -> cache.BuildCache:
    """Through this the runner hands its worker each `Built`, by its source's key."""
    return cache.BuildCache(files.with_name("binaries"))


def failure_of(key: str) -> tuple[str, str]:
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
    def __init__(self, device: DeviceInfo) -> None:
        if not device.on_host:
            with importing_triton():
                internals.prepare_compiler(device.max_shared_memory_per_block)
        self._variables = sorted(e for e in os.environ.items() if e[0].startswith("TRITON_"))

    def build(self, request: Request) -> Built:
        try:
            return cache.once(Built, (request.key, self._variables), lambda: _compiled(request))
        except internals.NotPortable as error:
            return Built(not_portable=str(error))


def _compiled(request: Request) -> Built:
    try:
        return Built(internals.compile_packed(request.packed))
    except internals.TooMuchSharedMemory as error:
        return Built(too_large=error.args[0])
    except internals.NotPortable:
        raise
    except Exception as error:
        message = f"{request.name}: {describe_build(error)}"
        raise CandidateError(Outcome.BUILD_FAILED, message) from None
