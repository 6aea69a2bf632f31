"""`spec.workload.python`: a user's Python function, checked and timed in the runner."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from isotune.schema.model import FieldError, Input, cel, with_rules
from isotune.schema.registry import DeviceKind, is_host
from isotune.schema.workloads.base import Timing, WorkloadModel

_ONE_JUDGE = "give reference or check, not both"


def _checked(text: str) -> str:
    file, _, name = text.rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()):
        raise ValueError("must be FILE.py:NAME, such as bench.py:candidate")
    return text


Function = Annotated[
    str,
    Field(max_length=512, json_schema_extra={"pattern": r"^.+\.py:[^:]+$"}),
    AfterValidator(_checked),
]


class Triton(Input):
    """Each parameter that names a `constexpr` argument of the kernel, `num_warps`, `num_stages`,
    `num_ctas` or `maxnreg` is forced at its launch. With no `space`, the space is the kernel's
    `@triton.autotune` list."""

    kernel: Function
    """The kernel, as FILE.py:NAME. The file may import it from elsewhere."""


class PythonWorkload(WorkloadModel):
    """A Python function over NumPy, PyTorch, Triton, CuPy, or whatever the runner's image holds.
    Each function here also gets, by keyword, the parameters that it names."""

    model_config = with_rules(cel("!has(self.reference) || !has(self.check)", _ONE_JUDGE, "check"))

    inputs: Function
    """Makes the inputs, as FILE.py:NAME: (seed) -> a tuple of arrays or tensors."""
    function: Function
    """The function to tune: (*inputs) -> an output, or a tuple of outputs."""
    reference: Function | None = None
    """Gives the right outputs: (*inputs) -> an output, or a tuple of outputs."""
    check: Function | None = None
    """Judges the outputs, in place of `reference`: (inputs, outputs) -> bool."""
    baseline: Function | None = None
    """The function to beat, called like `function`, with the default parameters."""
    triton: Triton | None = None
    """Tunes a Triton kernel that `function` launches, with no edit to either."""

    @model_validator(mode="after")
    def _has_one_judge(self) -> Self:
        if self.reference and self.check:
            raise FieldError("check", _ONE_JUDGE)
        return self

    def kinds(self) -> tuple[DeviceKind, ...]:
        return ("cuda", "cpu") if self.triton else ()

    def timing(self, kind: str) -> Timing:
        if self.triton and not is_host(kind):
            return Timing("device", "cold")
        return Timing("wall", "warm", matters=not self.triton)

    def compiles(self) -> bool:
        return self.triton is not None

    def finds_space(self) -> bool:
        return self.triton is not None

    def export_details(self) -> dict[str, JsonValue]:
        return {"function": self.function}

    def functions(self) -> dict[str, str]:
        """FILE.py:NAME, by the field that gives it."""
        return self.model_dump(exclude={"triton"}, exclude_none=True)

    def named_files(self) -> dict[str, str]:
        named = self.functions() | ({"triton.kernel": self.triton.kernel} if self.triton else {})
        return {field: text.rpartition(":")[0] for field, text in named.items()}

    def has_baseline(self) -> bool:
        return self.baseline is not None
