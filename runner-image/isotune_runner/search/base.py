"""The interface of a search strategy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from isotune.schema.objective import Goal
from isotune.schema.trial import Candidate, Parameters
from isotune.space.configurations import Configurations
from isotune.space.problem_spaces import ProblemSpaces


@dataclass(frozen=True)
class SearchSetting:
    configurations: Configurations
    goal: Goal
    seed: int
    earlier: Sequence[Sequence[tuple[Parameters, float | None]]] = ()
    """The trials of the runs that `warmStart` names."""


@dataclass(frozen=True)
class ProblemsSetting:
    strategy: str
    spaces: ProblemSpaces
    goal: Goal
    seed: int
    budget: int
    """The trials that the run will have had when this strategy's part ends."""
    earlier: Sequence[Sequence[tuple[Parameters, float | None]]] = ()


class Strategy(Protocol):
    """One whose choices no result can change says `learns = False`, and is asked further ahead."""

    def ask(self, count: int, pending: Sequence[Candidate] = ()) -> list[Candidate]:
        """Up to `count` candidates, none asked for or told of before; none if it knows no more.

        Several asks may precede a tell, and a candidate may never be told of. `pending` are all
        runners' open claims, without their recipes.
        """

    def tell(self, results: Sequence[tuple[Candidate, float | None]]) -> None:
        """Learns from any runner's trials, the default's included. None marks a failure."""


@runtime_checkable
class MayGiveUp(Protocol):
    """A strategy that draws candidates, and so may fail to find some that are there."""

    @property
    def gave_up(self) -> bool:
        """Once `ask` has given none: whether the space may hold more all the same."""
