"""`isotune list`, `show` and `trials`, over local runs or a cluster's."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from isotune.results import screens
from isotune.results.next_steps import command_for
from isotune.results.table_screen import table_details
from isotune.runs.errors import CommandError
from isotune.runs.sources import Results, Source, public_json, run_named, table_of, winning_trials
from isotune.schema.trial import Outcome, Trial
from isotune.terminal import printing


def show_runs(source: Source, output: str) -> None:
    runs = source.runs(printing.say)
    if output == "json":
        printing.show_json([public_json(run) for run in runs])
    elif runs:
        printing.show(screens.run_list(runs, datetime.now(UTC)))
    else:
        printing.say("No runs.")


def show_run(source: Source, name: str, output: str) -> None:
    run = run_named(source, name)
    if output == "json":
        printing.show_json(public_json(run))
    else:
        printing.show(screens.run_details(run))


def show_table(source: Results, name: str, output: str) -> None:
    table = table_of(source, run := source.run(name))
    if output == "json":
        printing.show_json(table.public_json())
    else:
        printing.show(table_details(run, table))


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
        best = winning_trials(source, run)
        printing.show(screens.trial_list(trials, run.spec.objective.metric, best))


def _outcome(word: str) -> Outcome:
    for outcome in Outcome:
        if outcome.lower() == word.strip().lower():
            return outcome
    raise CommandError(f"--outcome: there is no outcome {word}; choose from {', '.join(Outcome)}")
