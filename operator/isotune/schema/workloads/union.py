"""`spec.workload`: one of the registry's kinds."""

import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from pydantic import Field, create_model, model_validator

from isotune.schema.model import Input, cel, with_rules
from isotune.schema.registry import WORKLOADS
from isotune.schema.workloads.base import WorkloadModel

_Model = TypeVar("_Model", bound=WorkloadModel)

MODELS: dict[str, type[WorkloadModel]] = {
    kind: pkgutil.resolve_name(entry.schema) for kind, entry in WORKLOADS.items()
}
_KINDS = tuple(MODELS)
_ONE = f"give exactly one of {', '.join(_KINDS)}"
_PRESENT = ", ".join(f"has(self.{kind})" for kind in _KINDS)


def sampled_kinds(conjunction: str) -> str:
    """Those whose samples a worker takes, in words."""
    *others, last = (kind for kind, model in MODELS.items() if not model.why_not_sampled)
    return f"{', '.join(others)} {conjunction} {last}"


class _OneOf(Input):
    model_config = with_rules(cel(f"[{_PRESENT}].exists_one(given, given)", _ONE))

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

    def of(self, model: type[_Model]) -> _Model:
        """For a workload's own code, which knows its kind."""
        chosen = self.chosen
        assert isinstance(chosen, model)
        return chosen

    def named_files(self) -> dict[str, str]:
        """The files that it refers to, by the path of the field that names each."""
        named = self.chosen.named_files().items()
        return {
            f"spec.workload.{self.kind}.{field}": name.removeprefix("./") for field, name in named
        }

    def beside(self, folder: Path, files: Mapping[str, str]) -> tuple[Self, list[str]]:
        """As `WorkloadModel.beside`, with each field's path ahead of its advice."""
        chosen, advice = self.chosen.beside(folder, files)
        said = [f"spec.workload.{self.kind}.{field}: {text}" for field, text in advice.items()]
        return self.model_copy(update={self.kind: chosen}), said


if TYPE_CHECKING:
    Workload = _OneOf
else:
    Workload = create_model(
        "Workload",
        __base__=_OneOf,
        __doc__="What to tune.",
        **{
            kind: (model | None, Field(None, description=WORKLOADS[kind].description))
            for kind, model in MODELS.items()
        },
    )
