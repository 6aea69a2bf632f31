"""`isotune list`, `show` and `trials`, over local runs or a cluster's."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Protocol

from isotune.protocol.messages import Definition
from isotune.results import screens
from isotune.results.next_steps import command_for
from isotune.runs.errors import CommandError
from isotune.runs.export_source import run_named
from isotune.schema.run import TuningRun
from isotune.schema.trial import Candidate, Outcome, Trial
from isotune.terminal import printing


class Source(Protocol):
    def runs(self) -> list[TuningRun]: ...

    def run(self, name: str) -> TuningRun: ...

    def trials(self, run: TuningRun) -> Iterator[Trial]: ...

    def candidates(self, run: TuningRun, after: int = 0) -> Iterator[Candidate]: ...

    def definition(self, run: TuningRun) -> Definition: ...

    def close(self) -> None: ...


def source(cluster: bool, namespace: str | None, context: str | None) -> Source:
    if cluster or namespace is not None or context is not None:
        from isotune.runs.cluster_source import ClusterSource

        return ClusterSource(namespace, context)
    from isotune.runs.local_source import LocalSource

    return LocalSource()


def list_runs(source: Source, output: str) -> None:
    runs = source.runs()
    if output == "json":
        printing.show_json([printing.public(run) for run in runs])
    elif runs:
        printing.show(screens.run_list(runs, datetime.now(UTC)))
    else:
        printing.say("No runs.")


def show(source: Source, name: str, output: str) -> None:
    run = run_named(source, name)
    if output == "json":
        printing.show_json(printing.public(run))
    else:
        printing.show(screens.run_details(run))


def show_trial(source: Source, name: str, number: int, output: str) -> None:
    run = run_named(source, name)
    if not (trial := next((each for each in source.trials(run) if each.number == number), None)):
        raise CommandError(f"{name} has no trial {number}; see {command_for(run, 'trials')}")
    if output == "jsonl":
        print(trial.model_dump_json())
    elif output == "json":
        printing.show_json(trial.model_dump(mode="json"))
    else:
        printing.show(screens.trial_details(trial, run.spec.objective.metric))
        if trial.message:
            print(f"\n{screens.plain(trial.message.rstrip().expandtabs()).plain}")


def list_trials(
    source: Source, name: str, output: str, outcomes: Sequence[str] = (), sort: str = "number"
) -> None:
    wanted = {_outcome(word) for each in outcomes for word in each.split(",")} or set(Outcome)
    run = run_named(source, name)
    trials: Iterable[Trial] = (each for each in source.trials(run) if each.outcome in wanted)
    if sort == "value":
        sign = 1 if run.spec.objective.goal == "minimize" else -1
        trials = sorted(trials, key=lambda each: (each.value is None, sign * (each.value or 0)))
    if output == "jsonl":
        for trial in trials:
            print(trial.model_dump_json())
    elif output == "json":
        printing.show_json_list(trial.model_dump(mode="json") for trial in trials)
    else:
        best = run.status and run.status.best
        printing.show(
            screens.trial_list(trials, run.spec.objective.metric, best.trial if best else None)
        )


def _outcome(word: str) -> Outcome:
    for outcome in Outcome:
        if outcome.lower() == word.strip().lower():
            return outcome
    raise CommandError(f"--outcome: there is no outcome {word}; choose from {', '.join(Outcome)}")
