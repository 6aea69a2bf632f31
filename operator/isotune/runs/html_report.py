"""Writes a run's report to a file."""

import os
from collections.abc import Callable

from isotune.results.screens import title
from isotune.runs.errors import FAILED, CommandError
from isotune.runs.output_files import write
from isotune.runs.sources import Source, is_file, source_of

_EXTRA = ("altair", "jinja2", "markupsafe", "vl_convert")


def report(source: Callable[[], Source], name: str, out: str | None) -> str:
    """Returns where it wrote."""
    if out and out.endswith("/"):
        raise CommandError(
            f"--out: {out} is a folder, and a report is one file; try {out}report.html"
        )
    try:
        from isotune.report.page import page
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        advice = "in isotune's folder, run: pip install '.[report]'"
        raise CommandError(f"a report needs {error.name}; {advice}", FAILED) from None

    runs = source_of(name, source)
    run = runs.run(name)
    out = f"{title(run, numbered='@' in name)}.html" if out is None else out
    if os.path.realpath(out) == os.path.realpath(name) and is_file(name):
        raise CommandError(f"--out: {out} is the export that the report is made from; give another")
    table = runs.table(run) if run.status and run.status.table else None
    write(out, [page(run, runs.trials(run), table).encode(errors="replace")])
    return out
