"""What isotune asks of each kind of workload, outside the runner."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Self

from pydantic import JsonValue

from isotune.schema.model import Input
from isotune.schema.registry import DeviceKind
from isotune.schema.space import Space
from isotune.schema.trial import Parameters


class Timing(NamedTuple):
    """What fields of `spec.measurement` mean when they are absent."""

    clock: Literal["device", "wall"] = "device"
    cache: Literal["cold", "warm"] | None = None
    """None leaves it to the device."""
    matters: bool = True
    """False where only results count, so that time is not worth measuring well."""


class WorkloadModel(Input):
    has_own_space: ClassVar[bool] = False
    """Whether its candidates come from elsewhere than `spec.space`."""
    own_strategy: ClassVar[str | None] = None
    """The one strategy that can search its candidates, if they are no configurations."""
    is_built: ClassVar[bool] = False
    """Whether builders make a program of each candidate."""
    is_recorded: ClassVar[bool] = False
    """Whether it answers from a recording, its only file, and uses no device."""
    prints_metrics: ClassVar[bool] = False
    """Whether it runs whole, and reports metrics of its own, any of which may be the objective."""
    export_formats: ClassVar[tuple[str, ...]] = ("best",)
    why_not_sampled: ClassVar[str | None] = None
    """Set if no worker takes its samples, as `isotune interference` and energy need."""
    slow_import: ClassVar[str | None] = None
    """A module of its builders, which a local runner begins to import before it has a device."""
    libraries: ClassVar[tuple[str, ...]] = ("numpy",)
    """The distributions that shape its numbers, whether or not the run's files import them."""

    def named_files(self) -> dict[str, str]:
        """The files that it refers to, by the field that names each."""
        return {}

    def command_line(self) -> list[str]:
        """The templates that it runs or gives to its compiler, which may name outside files."""
        return []

    def beside(self, folder: Path, files: Mapping[str, str]) -> tuple[Self, dict[str, str]]:
        """A copy that reaches what it needs from the manifest's folder but lacks in `files`.

        With it comes what to do about each such file for a cluster, by the field that leads to it.
        """
        return self, {}

    def kinds(self) -> tuple[DeviceKind, ...]:
        """The only kinds of device that can run it, if not all can. `auto` is the first."""
        return ()

    def timing(self, kind: str) -> Timing:
        """On that kind of device."""
        return Timing()

    def finds_space(self) -> bool:
        """Whether, with no `spec.space`, a runner finds one in the run's files."""
        return False

    def finds_problems(self) -> bool:
        """Whether it is a whole model, whose problems only a runner can tell."""
        return False

    def data_files(self) -> str | None:
        """A runner's function, as MODULE:NAME, that lists the large files of which it is made."""
        return None

    def knows_device(self) -> bool:
        """Whether expressions may use the names of `device_values`."""
        return False

    def compiles(self) -> bool:
        """Whether builders run a compiler for it, whose work the build cache can keep."""
        return self.is_built

    def has_baseline(self) -> bool:
        return False

    def refusals(self, measurement: Mapping[str, object]) -> dict[str, str]:
        """Those of these fields of `spec.measurement` that it can't honour, each with why."""
        return {}

    def check_names(self, parameters: Collection[str]) -> None:
        """Raises `FieldError` if it refers to a parameter that is not among these."""

    def check_values(self, space: Space) -> None:
        """Raises `FieldError` if a parameter that it refers to has a value that it can't use."""

    def check_problem(self, values: Parameters) -> None:
        """Raises `FieldError` if it can't take a problem with these values of the dimensions."""

    def check_timed(self, objective: str) -> None:
        """Raises `FieldError` if it can't have this objective, which is a timing."""

    def export_details(self) -> dict[str, JsonValue] | None:
        """Its part of `best.json`, unless only its adapter can tell."""
        return None

    def problem(self) -> dict[str, object]:
        """What two runs must agree on to be compared, with defaults filled in, by its name."""
        return {}

    def sizes(self) -> dict[str, object]:
        """What often sets the problem's size, but may be the very change that is being judged."""
        return {}
