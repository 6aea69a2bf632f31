"""`spec.workload.python`: a user's Python function, checked and timed in the runner."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from isotune.schema.model import FieldError, cel, with_rules
from isotune.schema.workloads.base import WorkloadModel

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

    @model_validator(mode="after")
    def _has_one_judge(self) -> Self:
        if self.reference and self.check:
            raise FieldError("check", _ONE_JUDGE)
        return self

    clock, cache = "wall", "warm"

    def export_details(self) -> dict[str, JsonValue]:
        return {"function": self.function}

    def functions(self) -> dict[str, str]:
        """FILE.py:NAME, by the field that gives it."""
        return self.to_json()

    def named_files(self) -> dict[str, str]:
        return {field: text.rpartition(":")[0] for field, text in self.functions().items()}

    def refusals(self, measurement: Mapping[str, object]) -> dict[str, str]:
        why = "a function makes its own launches, on any stream, so only the wall can time it"
        return {"clock": why} if measurement.get("clock") == "device" else {}

    def has_baseline(self) -> bool:
        return self.baseline is not None
