"""The configurations of each of a run's problems. All have the same parameters and values."""

import functools
from collections import defaultdict
from collections.abc import Mapping

from isotune.schema.device_values import substitute
from isotune.schema.expressions import Expression, all_hold
from isotune.schema.model import FieldError
from isotune.schema.problems import ProblemSet
from isotune.schema.space import Space
from isotune.schema.trial import Candidate, Parameters
from isotune.schema.workloads.union import Workload
from isotune.space.configurations import Configurations, recording_of
from isotune.space.recordings import identity

# One with constraints may hold tables of some megabytes.
_KEPT = 64


class ProblemSpaces:
    def __init__(
        self, problems: ProblemSet, workload: Workload, space: Space, files: Mapping[str, str]
    ) -> None:
        self.problems, names = problems.problems, problems.names()
        self._recorded: dict[str, dict[str, Parameters]] = defaultdict(dict)
        if workload.chosen.is_recorded:
            file, recording = recording_of(workload, files)
            for row in recording.rows:
                own: Parameters = {n: v for n, v in row.parameters.items() if n not in names}
                problem = identity({name: row.parameters[name] for name in names})
                self._recorded[problem][identity(own)] = own
            rows = [own for each in self._recorded.values() for own in each.values()]
            self.whole = Configurations.listed(rows)
            """Without the constraints that name a dimension."""
            self.whole.warnings = [f"{file}: {each}" for each in recording.warnings]
            self._constraints = list[Expression]()
        else:
            known = space.behind([each.parameter() for each in problems.dimensions])
            texts = known.without_device().constraints
            self._constraints = [Expression(each) for each in texts]
            free = [e.text if e.names.isdisjoint(names) else "True" for e in self._constraints]
            self.whole = Configurations(space.model_copy(update={"constraints": free}))
            self.whole.depends_on_device = texts != space.constraints
        self._wished: Parameters = {e.name: e.first() for e in self.whole.space.parameters}
        self._made = functools.lru_cache(None if self._recorded else _KEPT)(self._make)
        self._keys = functools.cache(self._key)

    def of(self, number: int) -> Configurations | None:
        """None if the constraints leave that problem nothing."""
        found = self._made(self._keys(number))
        return None if isinstance(found, FieldError) else found

    def first(self) -> int:
        """The first problem that has a configuration. Raises `FieldError` if none has."""
        for number in range(len(self.problems)):
            if self.of(number):
                return number
        error = self._made(self._keys(0))
        assert isinstance(error, FieldError)
        raise error

    def allows(self, number: int, parameters: Parameters) -> bool:
        """By the constraints or the recording, whatever values the parameters list."""
        values = self.problems[number].values
        if self._recorded:
            return identity(parameters) in self._recorded[identity(values)]
        return all_hold(self._constraints, values | parameters)

    def candidate(self, number: int, parameters: Parameters) -> Candidate:
        return self.whole.candidate(parameters).on(number, self.problems[number].values)

    def default(self, number: int) -> Candidate | None:
        """The parameters' defaults; if those are not valid there, the first that is."""
        if self.allows(number, self._wished):
            return self.candidate(number, self._wished)
        own = self.of(number)
        return self.candidate(number, own.default().parameters) if own else None

    def in_use(self, number: int) -> Candidate | None:
        """What its row has to beat."""
        current = self.problems[number].current
        usable = current is not None and self.allows(number, current)
        found = self.candidate(number, current or {}) if usable else self.default(number)
        return found and found.model_copy(update={"default": True})

    def _key(self, number: int) -> tuple[str, ...]:
        """Equal for problems with the same configurations."""
        values = self.problems[number].values
        if self._recorded:
            return (identity(values),)
        return tuple(substitute(each.text, values) for each in self._constraints)

    def _make(self, key: tuple[str, ...]) -> Configurations | FieldError:
        if self._recorded:
            return Configurations(self.whole.space, [*self._recorded[key[0]].values()])
        made = Configurations(self.whole.space.model_copy(update={"constraints": [*key]}))
        try:
            made.check()
        except FieldError as error:
            return error
        return made
