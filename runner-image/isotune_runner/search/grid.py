"""Every configuration, in the manifest's order."""

from collections.abc import Iterator, Sequence
from itertools import islice

from isotune.schema.trial import Candidate
from isotune.space.axis import Array
from isotune.space.configurations import Configurations
from isotune_runner.errors import WorkloadError
from isotune_runner.search.base import SearchSetting
from isotune_runner.search.seen import Seen

# Blocks in a row with no valid point: a few hundred million points, or some tens of seconds.
_DEAD_ENDS = 2**15


class Grid:
    learns = False

    def __init__(self, configurations: Configurations) -> None:
        for at, parameter in enumerate(configurations.space.parameters):
            if parameter.is_continuous():
                raise WorkloadError(
                    f"spec.search.strategy: grid can't list the real range {parameter.name}; "
                    f"give spec.space.parameters[{at}] a step, or use model or random"
                )
        self._seen = Seen(configurations)
        self._ahead = self._new(configurations.points.walk())

    def ask(self, count: int, pending: Sequence[Candidate] = ()) -> list[Candidate]:
        for candidate in pending:
            self._seen.add(candidate)
        return [self._seen.propose(point) for point in islice(self._ahead, count)]

    def tell(self, results: Sequence[tuple[Candidate, float | None]]) -> None:
        for candidate, _ in results:
            self._seen.add(candidate)

    def _new(self, blocks: Iterator[Array]) -> Iterator[Array]:
        dead_ends = 0
        for block in blocks:
            dead_ends = 0 if len(block) else dead_ends + 1
            if dead_ends > _DEAD_ENDS:
                raise WorkloadError(
                    "spec.search.strategy: the valid configurations lie too far apart for grid "
                    "to reach the next; use model or random"
                )
            yield from self._seen.each_new(block)


def make(search: SearchSetting) -> Grid:
    return Grid(search.configurations)
