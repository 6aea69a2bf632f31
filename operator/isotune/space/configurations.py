"""The valid configurations of a space or of a recording."""

import hashlib
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

from isotune.schema.expressions import Expression, ExpressionError
from isotune.schema.model import FieldError
from isotune.schema.space import Parameter, Space, real, whole
from isotune.schema.trial import Candidate, Parameters
from isotune.schema.workloads.union import Workload
from isotune.space.recordings import Recording, RecordingError, read_recording

if TYPE_CHECKING:
    from isotune.space.points import Points

# Evaluating this many characters of constraints takes less time than importing NumPy.
_LITTLE = 2**18


class Size(NamedTuple):
    count: int | None  # type: ignore[assignment]
    """None where a parameter is continuous."""
    exact: bool
    """False if `count` is an estimate, or None."""


class ListedSpace(Space):
    """It is made in a runner, and never stored."""

    rows: list[Parameters]

    @classmethod
    def of(cls, rows: Sequence[Parameters]) -> "ListedSpace":
        parameters = Configurations.listed(rows).space.parameters
        return cls.model_construct(parameters=parameters, rows=[*rows])

    def listed(self) -> Sequence[Parameters]:
        return self.rows


class Configurations:
    def __init__(self, space: Space, rows: Sequence[Parameters] = ()) -> None:
        self.space = space
        self._rows = rows or [dict(each) for each in space.listed()]
        self.warnings: Sequence[str] = ()
        """Doubts about the file that they were read from."""
        self.depends_on_device = False
        """Whether a GPU's own limits will rule out some of them."""

    @classmethod
    def listed(cls, rows: Sequence[Parameters]) -> Self:
        """Exactly these, which all have the same names. The first is the default."""
        # A recording is not bound by a manifest's limits on names and values.
        parameters = [
            Parameter.model_construct(
                name=name,
                values=list({repr(whole(r[name])): whole(r[name]) for r in rows}.values()),
            )
            for name in rows[0]
        ]
        return cls(Space.model_construct(parameters=parameters), rows)

    @cached_property
    def points(self) -> "Points":
        """The same configurations as arrays, for searching."""
        # NumPy takes a while to load, and a small space is checked without it.
        from isotune.space.points import Points

        return Points(self.space, self._rows)

    def check(self) -> None:
        """Raises `FieldError` for a constraint that leaves nothing, or can't be evaluated."""
        if not self._counted:
            self.points.check()

    def size(self) -> Size:
        counts = [parameter.count() for parameter in self.space.parameters]
        if None in counts:
            return Size(None, False)
        return Size(self._counted, True) if self._counted else Size(*self.points.size())

    @cached_property
    def _counted(self) -> int | None:
        """The size, if that is quick to find without arrays. A continuous parameter counts once."""
        if self._rows:
            names = self.space.names()
            return len({repr([whole(row[name]) for name in names]) for row in self._rows})
        constraints = [Expression(text) for text in self.space.constraints]
        named = {name for each in constraints for name in each.names}
        counts = {each.name: each.count() for each in self.space.parameters}
        cases = math.prod(counts[name] or _LITTLE for name in named)
        if cases * sum(map(len, self.space.constraints)) >= _LITTLE:
            return None
        choices = [
            [(each.name, each.value(at)) for at in range(counts[each.name] or 0)]
            for each in self.space.parameters
            if each.name in named
        ]
        try:
            valid = sum(
                all(each.evaluate(values) for each in constraints)
                for values in map(dict, itertools.product(*choices))
            )
        except ExpressionError:
            return None  # It is a fault only if no other constraint rules that point out.
        return valid * math.prod(count or 1 for name, count in counts.items() if name not in named)

    @cached_property
    def default_is_valid(self) -> bool:
        if self._rows and all(self._rows[0][e.name] == e.first() for e in self.space.parameters):
            return True
        is_limited = self.space.constraints or self._rows
        return not is_limited or bool(self.points.contains(self.points.wished)[0])

    def default(self) -> Candidate:
        """The parameters' defaults; if those break a constraint, the first valid configuration."""
        return self._default

    @cached_property
    def _default(self) -> Candidate:
        parameters: Parameters = {each.name: each.first() for each in self.space.parameters}
        if not self.default_is_valid:
            self.check()
            parameters = self.points.decode(self.points.first())
        return self.candidate(parameters).model_copy(update={"default": True})

    def candidate(self, parameters: Parameters) -> Candidate:
        """Its key is the same for 2 and 2.0."""
        plain = {name: whole(value) for name, value in parameters.items()}
        digest = hashlib.sha256(json.dumps(plain, sort_keys=True).encode())
        typed = {name: real(each) if name in self._reals else each for name, each in plain.items()}
        return Candidate(key=digest.hexdigest()[:32], parameters=typed)

    @cached_property
    def _reals(self) -> set[str]:
        """A recording's values reach no program, and stay as they were read."""
        return {each.name for each in self.space.parameters if each.is_real() and not self._rows}


def recording_of(workload: Workload, files: Mapping[str, str]) -> tuple[str, Recording]:
    """With its file's name."""
    [(field, file)] = workload.named_files().items()
    try:
        return file, read_recording(files[file])
    except RecordingError as error:
        raise FieldError(field, str(error)) from None


def space_of(workload: Workload, space: Space, files: Mapping[str, str]) -> Configurations:
    """Raises `FieldError` if there are none."""
    if workload.chosen.is_recorded:
        file, recording = recording_of(workload, files)
        recorded = Configurations.listed([{**row.parameters} for row in recording.rows])
        recorded.warnings = [f"{file}: {each}" for each in recording.warnings]
        return recorded
    configurations = Configurations(space.without_device())
    configurations.depends_on_device = configurations.space != space
    configurations.check()
    return configurations
