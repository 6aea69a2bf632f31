"""Where runs are read from: this machine, a cluster or an exported file."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

from isotune.protocol.messages import Definition
from isotune.runs.errors import BAD_INPUT, FAILED, CommandError
from isotune.schema.run import TuningRun
from isotune.schema.trial import Candidate, Trial

_ENDINGS = (".json", ".json.gz")


class Results(Protocol):
    """The part of a `Source` that an export has too."""

    def run(self, name: str) -> TuningRun: ...

    def trials(self, run: TuningRun) -> Iterator[Trial]: ...

    def candidates(self, run: TuningRun, after: int = 0) -> Iterator[Candidate]:
        """An export has only its winner."""

    def definition(self, run: TuningRun) -> Definition: ...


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
        advice = "only report and compare take an exported file, so give a run's name"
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


def is_file(name: str) -> bool:
    return "/" in name or (name.endswith(_ENDINGS) and Path(name).exists())


def public_json(run: TuningRun) -> dict[str, Any]:
    """The run as JSON, without the key to its trials."""
    return run.model_dump(mode="json", exclude_none=True, exclude={"status": {"results"}})
