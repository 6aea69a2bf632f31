"""Runs that `isotune run` has kept."""

import difflib
from collections.abc import Callable, Iterator

from isotune.ledger import candidates, problems, runs, trials
from isotune.local.read_only_store import open_for_reading
from isotune.local.store import default_folder
from isotune.protocol.messages import Definition
from isotune.runs.errors import CommandError
from isotune.schema.run import TuningRun
from isotune.schema.table import Table
from isotune.schema.trial import Candidate, Trial


class LocalSource:
    def __init__(self) -> None:
        self._home = open_for_reading(default_folder())

    def runs(self, on_invalid: Callable[[str], None]) -> list[TuningRun]:
        return [self._home.describe(revision) for revision in self._home.revisions()]

    def run(self, name: str) -> TuningRun:
        revisions = self._home.revisions()
        # The latest revision of a name comes last, so it takes the bare name.
        known = {each.name: each for each in revisions}
        known |= {f"{each.name}@{each.number}": each for each in revisions}
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            advice = (
                f"did you mean {nearest[0]}?" if nearest else "see isotune list, or add --cluster"
            )
            raise CommandError(f"there is no local run {name}; {advice}")
        return self._home.describe(known[name])

    def trials(self, run: TuningRun) -> Iterator[Trial]:
        return trials.read(self._home.ledger, run.metadata.uid or "")

    def candidates(self, run: TuningRun, after: int = 0) -> Iterator[Candidate]:
        return candidates.read(self._home.ledger, run.metadata.uid or "", after)

    def definition(self, run: TuningRun) -> Definition:
        return self._home.ledger.do(runs.definition, run.metadata.uid or "")

    def table(self, run: TuningRun) -> Table:
        return self._home.ledger.do(problems.table, run.metadata.uid or "")

    def close(self) -> None:
        self._home.close()
