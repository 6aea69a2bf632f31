"""`spec.problems`: the sizes of the work that one run tunes for."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from isotune.schema.model import FieldError, Input, Model
from isotune.schema.space import Parameter, Value
from isotune.schema.trial import Parameters

MOST_PROBLEMS = 2000
MOST_DIMENSIONS = 16
TRIALS_FOR_EACH = 20
WEIGHT = "weight"

_FileName = Annotated[str, Field(min_length=1, max_length=255)]


def too_many(field: str, count: int) -> FieldError:
    advice = "keep the commonest, since a table answers for the sizes between, or make several runs"
    return FieldError(
        field, f"makes {count:,} problems, and a run may have {MOST_PROBLEMS:,}; {advice}"
    )


class Dimension(Input):
    """One way in which problems differ, such as a length or a dtype."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=63)]
    """Usable wherever a parameter's name is, constraints included."""
    values: Annotated[list[Value], Field(min_length=1, max_length=4096)] | None = None
    """Numbers, or else texts. Leave them out if `file` or a replay's recording has them."""
    define: bool | None = None
    """With `true`, a kernel's source gets a `#define` line for it, and is built for each value."""

    def parameter(self) -> Parameter:
        return Parameter.model_construct(
            name=self.name, values=self.values, define=bool(self.define)
        )

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        values = self.values or []
        if self.name == WEIGHT:
            raise FieldError("name", "weight is a problem's share of the traffic; choose another")
        if len({isinstance(each, str) for each in values}) > 1:
            raise FieldError("values", "mixes numbers with text; make them all one or the other")
        if len(set(values)) < len(values):
            twice = next(each for at, each in enumerate(values) if each in values[:at])
            raise FieldError("values", f"holds {twice!r} twice; remove one")
        return self


class Problems(Input):
    """The sizes to tune for. The run ends with a table: a configuration for each."""

    dimensions: Annotated[list[Dimension], Field(max_length=MOST_DIMENSIONS)] = []
    """The problems are all combinations of their values, unless `file` lists them."""
    file: _FileName | None = None
    """A CSV file with a problem in each row: a column for each dimension, and optionally `weight`.
    Without `dimensions`, its heading names them."""
    current: _FileName | None = None
    """The table in use today, isotune's `table.json` or vLLM's. It gives each problem's baseline,
    which is tried first."""
    max_configurations: Annotated[int, Field(ge=1, le=MOST_PROBLEMS)] | None = None
    """The table names at most this many configurations."""

    def named_files(self) -> dict[str, str]:
        named = {"file": self.file, "current": self.current}.items()
        return {f"spec.problems.{field}": name.removeprefix("./") for field, name in named if name}

    @property
    def is_product(self) -> bool:
        """Whether the manifest alone says what the problems are."""
        return bool(self.dimensions) and all(each.values for each in self.dimensions)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        names = [each.name for each in self.dimensions]
        if not (names or self.file):
            raise FieldError("dimensions", "is missing; give dimensions, or a file of problems")
        for at, each in enumerate(self.dimensions):
            if each.name in names[:at]:
                raise FieldError(
                    f"dimensions[{at}].name", f"{each.name} is given twice; rename one"
                )
            if each.values and self.file:
                advice = "the problems come from file; remove the values, or remove file"
                raise FieldError(f"dimensions[{at}].values", advice)
        return self


class Problem(Model):
    values: Parameters
    weight: float = 1.0
    current: Parameters | None = None
    """Its configuration in the table that is in use."""


class ProblemSet(Model):
    """`Problems`, with its files read. A problem's number is its place here."""

    dimensions: list[Dimension]
    """Each with the values that occur."""
    problems: list[Problem]
    max_configurations: int | None = None

    def names(self) -> list[str]:
        return [each.name for each in self.dimensions]
