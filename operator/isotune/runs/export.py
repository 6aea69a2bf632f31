"""Writes a run to a file. Trials pass through one at a time, so memory does not grow with them."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping

from isotune.formats.t4 import t4_heading, t4_results
from isotune.formats.trial_table import trial_table
from isotune.runs.errors import CommandError
from isotune.runs.output_files import write
from isotune.runs.sources import (
    Source,
    public_json,
    row_candidates,
    run_named,
    winner_of,
    winning_trials,
)
from isotune.schema.run import TuningRun
from isotune.schema.trial import Trial

_GZIP = 16 + zlib.MAX_WBITS


def _json(heading: Mapping[str, object], field: str, items: Iterable[object]) -> Iterator[str]:
    """`heading`, with `items` as its last field."""
    yield json.dumps({**heading, field: []}).removesuffix("]}")
    for place, item in enumerate(items):
        yield ", " * bool(place) + json.dumps(item)
    yield "]}\n"


def _whole_run(source: Source, run: TuningRun, trials: Iterable[Trial]) -> Iterator[str]:
    heading = public_json(run)
    if run.status and run.status.best and not run.spec.workload.chosen.is_recorded:
        # For `compare --retime`. The spec only names the files that lay beside the manifest.
        heading["definition"] = source.definition(run).to_json()
        heading["winner"] = winner_of(source, run).to_json()
    elif run.status and run.status.table:
        heading["table"] = (table := source.table(run)).to_json()
        if not run.spec.workload.chosen.is_recorded:
            heading["definition"] = source.definition(run).to_json()
            heading["winners"] = [each.to_json() for each in row_candidates(source, run, table)]
    return _json(heading, "trials", (each.model_dump(mode="json") for each in trials))


def _table(source: Source, run: TuningRun, trials: Iterable[Trial]) -> Iterator[str]:
    return trial_table(trials, winning_trials(source, run))


def _gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(wbits=_GZIP)
    yield from map(packer.compress, pieces)
    yield packer.flush()


_WRITERS: dict[str, Callable[[Source, TuningRun, Iterable[Trial]], Iterator[str]]] = {
    "json": _whole_run,
    "csv": _table,
    "t4": lambda _, run, trials: _json(t4_heading(run), "results", t4_results(run, trials)),
}
FORMATS = tuple(_WRITERS)


def _format_for(out: str, asked: str | None) -> str:
    plain = out.lower().removesuffix(".gz")
    if out.endswith("/"):
        raise CommandError(
            f"--out: {out} is a folder; name a file, or use --format best for the winner"
        )
    if plain.endswith(".jsonl"):
        advice = "for a trial on each line, use isotune trials NAME -o jsonl"
        raise CommandError(f"--out: export writes no .jsonl; {advice}")
    endings = {".csv": "csv", ".t4.json": "t4"}
    return asked or next((each for end, each in endings.items() if plain.endswith(end)), "json")


def export(source: Source, name: str, format: str | None, out: str) -> int:
    """Returns how many trials it wrote."""
    format = _format_for(out, format)
    run, count = run_named(source, name), 0

    def trials() -> Iterator[Trial]:
        nonlocal count
        for trial in source.trials(run):
            count += 1
            yield trial

    content = (text.encode(errors="replace") for text in _WRITERS[format](source, run, trials()))
    write(out, _gzipped(content) if out.endswith(".gz") else content)
    return count
