"""Where runs are read from: this machine, a cluster or an exported file."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

from isotune.protocol.messages import Definition
from isotune.runs.errors import BAD_INPUT, FAILED, CommandError
from isotune.schema.run import TuningRun
from isotune.schema.status import Status
from isotune.schema.table import Table, TableRow
from isotune.schema.trial import Candidate, Trial

_ENDINGS = (".json", ".json.gz")


class Results(Protocol):
    """The part of a `Source` that an export has too."""

    def run(self, name: str) -> TuningRun: ...

    def trials(self, run: TuningRun) -> Iterator[Trial]: ...

    def candidates(self, run: TuningRun, after: int = 0) -> Iterator[Candidate]:
        """An export has only its winner."""

    def definition(self, run: TuningRun) -> Definition: ...

    def table(self, run: TuningRun) -> Table:
        """Of a run with problems."""


class Source(Results, Protocol):
    def runs(self, on_invalid: Callable[[str], None]) -> list[TuningRun]:
        """A run that can't be read is left out, and `on_invalid` is told why."""

    def close(self) -> None: ...


def open_source(cluster: bool, namespace: str | None, context: str | None) -> Source:
    if cluster or namespace is not None or context is not None:
        from isotune.runs.cluster_source import ClusterSource

        return ClusterSource(namespace, context)
    from isotune.runs.local_source import LocalSource

    return LocalSource()


def source_of(name: str, source: Callable[[], Results]) -> Results:
    """`source` is opened only if it is needed, so a file takes no home and no kubeconfig."""
    if is_file(name):
        from isotune.runs.export_source import ExportSource

        return ExportSource(name)
    if not name.endswith(_ENDINGS):
        return source()
    # A run may have such a name, but a mistyped file is likelier.
    try:
        (runs := source()).run(name)
    except CommandError as stop:
        if stop.code != BAD_INPUT:
            raise
        raise CommandError(
            f"there is no file {name}, nor a run of that name; check the path"
        ) from None
    return runs


def run_named(source: Results, name: str) -> TuningRun:
    """For the commands that take no export."""
    try:
        return source.run(name)
    except CommandError as stop:
        if stop.code != BAD_INPUT or not ("/" in name or name.endswith(_ENDINGS)):
            raise
        advice = "only report, table and compare take an exported file, so give a run's name"
        raise CommandError(f"there is no run {name}; {advice}") from None


def winner_of(source: Results, run: TuningRun) -> Candidate:
    """Of a run that has a best."""
    assert run.status and run.status.best
    number = run.status.best.trial
    winner = next(source.candidates(run, number - 1), None)
    if not winner or winner.number != number:
        lost = f"the ledger has lost trial {number} of {run.metadata.name}; tune again"
        raise CommandError(lost, FAILED)
    return winner


def table_of(source: Results, run: TuningRun) -> Table:
    """A run without `problems` has one row."""
    status = run.status or Status()
    if status.table:
        return source.table(run)
    if run.spec.has_problems:
        return Table(rows=[])
    if not (best := status.best):
        return Table(rows=[TableRow(problem={}, weight=1)])
    numbers = best.model_dump(include={"value", "low", "high", "speedup"})
    baseline = status.baseline.value if status.baseline else None
    parameters = best.parameters or winner_of(source, run).parameters
    row = TableRow(problem={}, weight=1, parameters=parameters, baseline=baseline, **numbers)
    return Table(rows=[row])


def winning_trials(source: Results, run: TuningRun) -> set[int]:
    """The number of the best, or of each row's trial."""
    status = run.status or Status()
    if status.table:
        return {row.trial for row in source.table(run).rows if row.trial}
    return {status.best.trial} if status.best else set()


def row_candidates(source: Results, run: TuningRun, table: Table) -> list[Candidate]:
    """The candidate of each row that has one."""
    wanted = {row.trial for row in table.rows if row.trial}
    found = (each for each in source.candidates(run) if each.number in wanted)
    return sorted(found, key=lambda each: each.problem_number)


def is_file(name: str) -> bool:
    return "/" in name or (name.endswith(_ENDINGS) and Path(name).exists())


def public_json(run: TuningRun) -> dict[str, Any]:
    """The run as JSON, without the key to its trials."""
    return run.model_dump(mode="json", exclude_none=True, exclude={"status": {"results"}})
