"""The commands that write files: `isotune export`, `report` and `import`."""

from collections.abc import Callable
from typing import Literal

from isotune.results.units import counted
from isotune.runs.output_files import write
from isotune.runs.sources import Source
from isotune.terminal import printing


def export_trials(source: Source, name: str, format: str | None, out: str) -> None:
    from isotune.runs.export import export

    count = export(source, name, format, out)
    if out != "-":
        printing.say(f"Wrote {counted(count, 'trial')} to {out}.")


def export_winner(
    source: Source, name: str, format: Literal["best", "metaschedule"], out: str
) -> None:
    from isotune.runs.export_folder import export_folder

    winner, files, notes = export_folder(source, name, format, out)
    which = f"trial {winner.trial} ({winner.display})"
    printing.say(f"The winner is {which}. Wrote to {out}: {', '.join(files)}")
    for note in notes:
        printing.say(f"Note: {note}")


def write_report(source: Callable[[], Source], name: str, out: str | None) -> None:
    from isotune.runs.html_report import report

    if (written := report(source, name, out)) != "-":
        printing.say(f"Wrote {written}. Open it in a browser.")


def import_file(file: str) -> None:
    from isotune.runs.t1_import import manifest_from_t1

    manifest, warnings = manifest_from_t1(file)
    for warning in warnings:
        printing.say(f"warning: {warning}")
    write("-", [manifest.encode()])
