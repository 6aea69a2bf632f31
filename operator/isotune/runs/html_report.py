"""`isotune report`."""

import os
from collections.abc import Callable
from pathlib import Path

from isotune.cli.show import Source
from isotune.results.screens import title
from isotune.runs.errors import BAD_INPUT, FAILED, CommandError
from isotune.runs.export_source import is_file, source_of
from isotune.runs.output_files import save, send
from isotune.terminal import printing

_EXTRA = ("altair", "jinja2", "markupsafe", "vl_convert")
_BAD_PATH = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)


def report(source: Callable[[], Source], name: str, out: str | None) -> None:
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
    content = [page(run, runs.trials(run)).encode(errors="replace")]
    if out == "-":
        send(content)
        return
    try:
        save(Path(out), content)
    except OSError as error:
        code = BAD_INPUT if isinstance(error, _BAD_PATH) else FAILED
        raise CommandError(
            f"can't write {out}: {error.strerror}; give another --out", code
        ) from None
    printing.say(f"Wrote {out}. Open it in a browser.")
