"""Writes a folder from a whole model's run: the compiled model, or a MetaSchedule database."""

import os
from pathlib import Path

from pydantic import JsonValue

from isotune.formats import winner as winners
from isotune.local.subcommands import SubcommandFailed, ask
from isotune.protocol.subcommands import ExportResult, ModelExport, TimedCandidate, WinnerFormat
from isotune.results.screens import title
from isotune.runs.errors import BAD_INPUT, FAILED, CommandError
from isotune.runs.sources import Source, row_candidates
from isotune.schema.run import TuningRun


def write_model(
    source: Source, run: TuningRun, format: WinnerFormat, file: str | None, folder: Path
) -> list[str]:
    """`file` is the model, whose weights the run has not kept. Returns notes."""
    if not (run.status and (model := run.status.model)):
        why = "its whole model is checked only as it ends well"
        raise CommandError(f"{title(run)} has not succeeded, and {why}", FAILED)
    table = source.table(run)
    request = ModelExport(
        format=format,
        definition=source.definition(run),
        model=model,
        file=file and str(Path(file).absolute()),
        device=run.status.devices[-1],
        default=next(each for each in source.candidates(run) if each.default),
        winners=[
            TimedCandidate(candidate=each, seconds=table.rows[each.problem_number].value)
            for each in row_candidates(source, run, table)
        ],
        folder=str(folder),
    )
    try:
        exported = ask("ship", request, ExportResult, os.environ)
    except SubcommandFailed as error:
        raise CommandError(str(error), BAD_INPUT if error.bad_input else FAILED) from None
    if format == "best":
        facts: JsonValue = {
            "format": 1,
            "run": title(run),
            "model": model.to_json(),
            "tvm": exported.details,
        }
        (folder / winners.FILE).write_text(f"{winners.as_text(facts)}\n")
    return exported.notes
