"""Writes a folder: a run's winner, or a MetaSchedule database."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from isotune.formats import winner as winners
from isotune.local.subcommands import SubcommandFailed, ask
from isotune.protocol.subcommands import ExportRequest, ExportResult, FolderFormat, TimedCandidate
from isotune.results import screens
from isotune.results.next_steps import command_for
from isotune.runs.errors import BAD_INPUT, FAILED, CommandError
from isotune.runs.output_files import add_files, unwritable
from isotune.runs.sources import Source, run_named, winner_of
from isotune.schema.run import TuningRun
from isotune.schema.status import Best, Status
from isotune.schema.trial import Candidate
from isotune.schema.workloads.union import MODELS


class ExportedFolder(NamedTuple):
    winner: Best
    files: list[str]
    notes: list[str]


def export_folder(source: Source, name: str, format: FolderFormat, out: str) -> ExportedFolder:
    if out in ("-", ""):
        raise CommandError(
            f"--out: --format {format} writes a folder; name one, as in --out {format}"
        )
    if os.path.isfile(out):  # noqa: PTH113 (Path's raises on a name that is too long)
        raise CommandError(
            f"--out: {out} is a file, and --format {format} writes a folder; give another"
        )
    run = run_named(source, name)
    kind, status = run.spec.workload.kind, run.status or Status()
    if format not in run.spec.workload.chosen.export_formats:
        raise CommandError(
            f"--format: {format} is for {_kinds_with(format)} runs, and {name} is a {kind} run; "
            "use --format best"
        )
    if not status.best:
        why = "no candidate worked" if status.phase == "Failed" else "no candidate has worked yet"
        raise CommandError(
            f"{name} has no winner, since {why}; see {command_for(run, 'show')}", FAILED
        )
    winner = winner_of(source, run)

    try:
        # Made aside, so that a failure leaves the user's folder as it was.
        with tempfile.TemporaryDirectory(prefix="isotune-") as draft:
            exported = _make(source, run, winner, format, draft)
            facts = winners.description(screens.title(run), run.metadata.uid, status, winner)
            text = winners.as_text(facts | {kind: exported.details, "notes": [*exported.notes]})
            if Path(draft, winners.FILE).exists():
                raise CommandError(
                    f"spec.files: the export needs the name {winners.FILE}; rename yours"
                )
            Path(draft, winners.FILE).write_text(f"{text}\n")
            names = add_files(Path(draft), Path(out))
    except OSError as error:
        raise unwritable(error.filename or out, error) from None
    unfinished = f"{name} is {status.phase}, so this is only its best so far"
    notes = [*exported.notes] if status.phase == "Succeeded" else [unfinished, *exported.notes]
    return ExportedFolder(status.best, names, notes)


def _make(
    source: Source, run: TuningRun, winner: Candidate, format: FolderFormat, folder: str
) -> ExportResult:
    workload = run.spec.workload
    if (details := workload.chosen.export_details()) is not None:
        return ExportResult(details=details)
    default = None
    if workload.chosen.own_strategy:  # Only the default says what such candidates are made from.
        default = next((each for each in source.candidates(run) if each.default), None)
        if not default:
            raise CommandError(
                f"{run.metadata.name} has yet to try its untuned schedule, which tells what its "
                "device is to TVM; let it run a little longer",
                FAILED,
            )
    definition, devices = source.definition(run), run.status.devices if run.status else []
    request = ExportRequest(
        format=format,
        definition=definition.on(devices[-1]) if devices else definition,
        winner=winner,
        default=default,
        timings=_timings(source, run) if format == "metaschedule" else [],
        folder=folder,
    )
    try:
        return ask("ship", request, ExportResult, os.environ)
    except SubcommandFailed as error:
        raise CommandError(str(error), BAD_INPUT if error.bad_input else FAILED) from None


def _kinds_with(format: FolderFormat) -> str:
    return ", ".join(kind for kind, model in MODELS.items() if format in model.export_formats)


def _timings(source: Source, run: TuningRun) -> list[TimedCandidate]:
    assert run.status
    if not (seconds := winners.ranked_seconds(run.status, source.trials(run))):
        raise CommandError(
            "the winner has no time for MetaSchedule to rank; use --format best", FAILED
        )
    found = [
        TimedCandidate(candidate=each, seconds=seconds[each.number])
        for each in source.candidates(run)
        if each.number in seconds
    ]
    return sorted(found, key=lambda each: each.seconds)
