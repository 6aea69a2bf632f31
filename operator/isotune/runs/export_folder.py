"""Writes a folder: a run's winners, its table, or a MetaSchedule database."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

from pydantic import JsonValue

from isotune.formats import winner as winners
from isotune.local.subcommands import SubcommandFailed, ask
from isotune.protocol.subcommands import (
    ExportJob,
    ExportRequests,
    ExportResult,
    ExportResults,
    FolderFormat,
    TimedCandidate,
    WinnerFormat,
)
from isotune.results import screens
from isotune.results.next_steps import command_for
from isotune.results.units import table_text, value_text
from isotune.runs.errors import BAD_INPUT, FAILED, CommandError
from isotune.runs.export_model import write_model
from isotune.runs.export_table import write_for_stack, write_for_triton, write_table
from isotune.runs.output_files import add_files, unwritable
from isotune.runs.sources import Source, row_candidates, run_named, winner_of
from isotune.schema.objective import TIME
from isotune.schema.run import TuningRun
from isotune.schema.status import Status
from isotune.schema.trial import Candidate, Trial, split_key
from isotune.schema.workloads.union import MODELS


class ExportedFolder(NamedTuple):
    what: str
    """A sentence about the winner or the table."""
    files: list[str]
    notes: list[str]


def export_folder(
    source: Source, name: str, format: FolderFormat, out: str, settings: Mapping[str, str] = {}
) -> ExportedFolder:
    """`settings` complete the name of a file for vLLM or SGLang."""
    if out in ("-", ""):
        raise CommandError(
            f"--out: --format {format} writes a folder; name one, as in --out {format}"
        )
    if os.path.isfile(out):  # noqa: PTH113 (Path's raises on a name that is too long)
        raise CommandError(
            f"--out: {out} is a file, and --format {format} writes a folder; give another"
        )
    run = run_named(source, name)
    status = run.status or Status()
    _require_format(run, name, format)
    takes = {"model"} if run.spec.workload.chosen.finds_problems() else set()
    if format in get_args(WinnerFormat) and settings.keys() - takes:
        raise CommandError("--set: it is for --format vllm or sglang, or a model's model=FILE")
    if not (status.best or (status.table and status.table.tuned)):
        why = "no candidate worked" if status.phase == "Failed" else "no candidate has worked yet"
        raise CommandError(
            f"{name} has no winner, since {why}; see {command_for(run, 'show')}", FAILED
        )
    try:
        # Made aside, so that a failure leaves the user's folder as it was.
        with tempfile.TemporaryDirectory(prefix="isotune-") as draft:
            notes = _write(source, run, format, settings, Path(draft))
            names = add_files(Path(draft), Path(out))
    except OSError as error:
        raise unwritable(error.filename or out, error) from None
    if status.phase != "Succeeded":
        notes.insert(0, f"{name} is {status.phase}, so this is only its best so far")
    if status.model:
        what = f"The model takes {value_text(status.model.value, TIME)}."
        return ExportedFolder(what, names, notes + status.warnings)
    if status.table:
        return ExportedFolder(
            f"The table has {table_text(status.table)}.", names, notes + status.warnings
        )
    assert status.best
    what = f"The winner is trial {status.best.trial} ({status.best.display})."
    return ExportedFolder(what, names, notes)


def _require_format(run: TuningRun, name: str, format: FolderFormat) -> None:
    workload = run.spec.workload
    if format in get_args(WinnerFormat):
        if format not in workload.chosen.export_formats:
            raise CommandError(
                f"--format: {format} is for {_kinds_with(format)} runs, and {name} is a "
                f"{workload.kind} run; use --format {'table' if run.spec.has_problems else 'best'}"
            )
    elif format == "triton":
        return
    elif not run.spec.has_problems:
        advice = f"{name} has no spec.problems; use --format best"
        raise CommandError(f"--format: {format} is for a run over several sizes, and {advice}")
    elif workload.chosen.own_strategy:
        why = f"a {workload.kind} candidate serves only its own size, so there is no lookup"
        raise CommandError(f"--format: {why}; use --format best, which writes each row's")


def _write(
    source: Source, run: TuningRun, format: FolderFormat, settings: Mapping[str, str], folder: Path
) -> list[str]:
    """Returns notes."""
    assert run.status
    if format == "table":
        return write_table(source, run, folder)
    if format == "triton":
        return write_for_triton(source, run, folder) + (
            [] if run.status.table else run.status.warnings
        )
    if format in ("vllm", "sglang"):
        return write_for_stack(source, run, format, settings, folder)
    if run.spec.workload.chosen.finds_problems():
        return write_model(source, run, format, settings.get("model"), folder)
    if not run.status.table:
        [exported] = _make(source, run, [(winner := winner_of(source, run), folder)], format)
        facts = winners.description(screens.title(run), run.metadata.uid, run.status, winner)
        return _describe(run, facts, exported, folder)
    table = source.table(run)
    chosen = [
        (each, folder if format == "metaschedule" else folder / _folder_name(each))
        for each in row_candidates(source, run, table)
    ]
    notes = []
    for (winner, own), exported in zip(chosen, _make(source, run, chosen, format), strict=True):
        row = table.rows[winner.problem_number]
        facts = winners.of_row(screens.title(run), run, row)
        notes += exported.notes if own == folder else _describe(run, facts, exported, own)
    return [*dict.fromkeys(notes)]


def _folder_name(winner: Candidate) -> str:
    values = "_".join(f"{name}={value}" for name, value in winner.problem.items())
    return f"{winner.problem_number}_{re.sub('[^-=.a-zA-Z0-9]', '_', values):.100}"


def _describe(
    run: TuningRun, facts: dict[str, JsonValue], exported: ExportResult, folder: Path
) -> list[str]:
    details: dict[str, JsonValue] = {run.spec.workload.kind: exported.details}
    details["notes"] = [*exported.notes]
    if (folder / winners.FILE).exists():
        raise CommandError(f"spec.files: the export needs the name {winners.FILE}; rename yours")
    (folder / winners.FILE).write_text(f"{winners.as_text(facts | details)}\n")
    return [*exported.notes]


def _make(
    source: Source, run: TuningRun, chosen: Sequence[tuple[Candidate, Path]], format: WinnerFormat
) -> list[ExportResult]:
    """Writes each winner into its folder."""
    workload = run.spec.workload
    for _, folder in chosen:
        folder.mkdir(exist_ok=True)
    if (details := workload.chosen.export_details()) is not None:
        return [ExportResult(details=details)] * len(chosen)
    defaults: dict[int, Candidate] = {}
    if workload.chosen.own_strategy:  # Only the default says what such candidates are made from.
        defaults = {each.problem_number: each for each in source.candidates(run) if each.default}
        if any(winner.problem_number not in defaults for winner, _ in chosen):
            raise CommandError(
                f"{run.metadata.name} has yet to try its untuned schedule, which tells what its "
                "device is to TVM; let it run a little longer",
                FAILED,
            )
    definition, devices = source.definition(run), run.status.devices if run.status else []
    timings = _timings(source, run, chosen) if format == "metaschedule" else []
    jobs = [
        ExportJob(
            winner=winner,
            default=defaults.get(winner.problem_number),
            timings=[e for e in timings if e.candidate.problem_number == winner.problem_number],
            folder=str(folder),
        )
        for winner, folder in chosen
    ]
    definition = definition.on(devices[-1]) if devices else definition
    try:
        request = ExportRequests(format=format, definition=definition, jobs=jobs)
        return ask("ship", request, ExportResults, os.environ).results
    except SubcommandFailed as error:
        raise CommandError(str(error), BAD_INPUT if error.bad_input else FAILED) from None


def _kinds_with(format: FolderFormat) -> str:
    return ", ".join(kind for kind, model in MODELS.items() if format in model.export_formats)


def _timings(
    source: Source, run: TuningRun, chosen: Sequence[tuple[Candidate, Path]]
) -> list[TimedCandidate]:
    by_problem: dict[int, list[Trial]] = defaultdict(list)
    for trial in source.trials(run):
        by_problem[split_key(trial.key)[1]].append(trial)
    seconds: dict[int, float] = {}
    for winner, _ in chosen:
        trials, metric = by_problem[winner.problem_number], run.spec.objective.metric
        has_finals = bool(run.status and (run.status.finalists or run.status.table))
        if not (ranked := winners.ranked_seconds(winner.number, metric, trials, has_finals)):
            raise CommandError(
                "the winner has no time for MetaSchedule to rank; use --format best", FAILED
            )
        seconds |= ranked
    found = [
        TimedCandidate(candidate=each, seconds=seconds[each.number])
        for each in source.candidates(run)
        if each.number in seconds
    ]
    return sorted(found, key=lambda each: each.seconds)
