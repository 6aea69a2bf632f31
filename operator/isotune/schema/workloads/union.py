"""`spec.workload`: one of five kinds."""

from typing import Self

from pydantic import model_validator

from isotune.schema.model import Input, cel, with_rules
from isotune.schema.workloads.base import WorkloadModel
from isotune.schema.workloads.command import CommandWorkload
from isotune.schema.workloads.kernel import KernelWorkload
from isotune.schema.workloads.python import PythonWorkload
from isotune.schema.workloads.replay import ReplayWorkload
from isotune.schema.workloads.tvm import TvmWorkload

_KINDS = ("tvm", "kernel", "python", "command", "replay")
_ONE = f"give exactly one of {', '.join(_KINDS)}"
_PRESENT = ", ".join(f"has(self.{kind})" for kind in _KINDS)


class Workload(Input):
    """What to tune."""

    model_config = with_rules(cel(f"[{_PRESENT}].exists_one(given, given)", _ONE))

    tvm: TvmWorkload | None = None
    """A tensor computation, scheduled by TVM's MetaSchedule."""
    kernel: KernelWorkload | None = None
    """A kernel in CUDA, OpenCL or C."""
    python: PythonWorkload | None = None
    """A Python function: NumPy, PyTorch, Triton, CuPy."""
    command: CommandWorkload | None = None
    """Any program."""
    replay: ReplayWorkload | None = None
    """Recorded timings, in place of a device."""

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(_ONE)
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in _KINDS if getattr(self, kind) is not None)

    @property
    def chosen(self) -> WorkloadModel:
        model: WorkloadModel = getattr(self, self.kind)
        return model

    def named_files(self) -> dict[str, str]:
        """The files that it refers to, by the path of the field that names each."""
        named = self.chosen.named_files().items()
        return {
            f"spec.workload.{self.kind}.{field}": name.removeprefix("./") for field, name in named
        }
