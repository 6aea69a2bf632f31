"""The commands that write files: `isotune export`, `report`, `import`, `init` and `record`."""

import shlex
from collections.abc import Callable, Sequence

from isotune.protocol.subcommands import FolderFormat
from isotune.results.units import counted
from isotune.runs.errors import CommandError
from isotune.runs.output_files import write
from isotune.runs.sources import Source
from isotune.terminal import printing

_MOST_LISTED = 16


def export_trials(source: Source, name: str, format: str | None, out: str) -> None:
    from isotune.runs.export import export

    count = export(source, name, format, out)
    if out != "-":
        printing.say(f"Wrote {counted(count, 'trial')} to {out}.")


def export_winner(
    source: Source, name: str, format: FolderFormat, out: str, settings: Sequence[str] = ()
) -> None:
    from isotune.runs.export_folder import export_folder

    if odd := [each for each in settings if "=" not in each]:
        raise CommandError(f"--set: {odd[0]} is not NAME=VALUE; write one such as --set E=64")
    named = dict(each.split("=", 1) for each in settings)
    what, files, notes = export_folder(source, name, format, out, named)
    listed = ", ".join(files) if len(files) <= _MOST_LISTED else counted(len(files), "file")
    printing.say(f"{what} Wrote to {out}: {listed}")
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


def write_first_manifest(kernel: str, out: str | None) -> None:
    from isotune.runs.triton_init import first_manifest

    if (written := first_manifest(kernel, out)) != "-":
        printing.say(f"Wrote {written}. Its inputs and sizes are guesses, so check them. Then:")
        printing.say(f"  isotune run {shlex.quote(written)}")


def record_traffic(command: Sequence[str], out: str, kernel: str | None) -> int:
    from isotune.runs.triton_record import record

    return record(command, out, kernel, printing.say)
