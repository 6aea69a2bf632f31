"""Runs a program, and writes the autotune keys that it used as a file of problems."""

import csv
import io
import json
import os
import shutil
import signal
import struct
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from isotune.results.units import counted
from isotune.runs.errors import FAILED, CommandError
from isotune.runs.output_files import write
from isotune.schema.problems import MOST_PROBLEMS, WEIGHT
from isotune.triton import internals, sitecustomize

_Columns = tuple[str, ...]
_Traffic = Counter[tuple[Any, ...]]
_NOTHING = (
    "the program launched no kernel that has a key in @triton.autotune{}, so nothing was written. "
    "Its Python must heed PYTHONPATH, which -I and -E turn off"
)


def record(command: Sequence[str], out: str, kernel: str | None, say: Callable[[str], None]) -> int:
    """Returns the program's exit code."""
    # Before the program, which may take hours.
    if out != "-" and (os.path.isdir(out) or not os.access(Path(out).parent, os.W_OK)):  # noqa: PTH112
        raise CommandError(f"--out: can't write {out}; name a file in a folder that exists")
    with tempfile.TemporaryDirectory(prefix="isotune-", ignore_cleanup_errors=True) as name:
        shutil.copy(sitecustomize.__file__, folder := Path(name))
        shutil.copy(internals.__file__, folder / "_isotune_triton.py")
        code = _run(command, folder)
        if (refusal := folder / sitecustomize.REFUSAL).exists():
            raise CommandError(refusal.read_text(encoding="utf-8"), FAILED)
        found = sorted(_read(folder).items(), key=lambda each: -each[1].total())
    if not (wanted := [each for each in found if kernel in (None, each[0][0])]):
        seen = ", ".join(name for (name, _), _ in found)
        others = f" and is called {kernel} (there were {seen})" if found else ""
        raise CommandError(_NOTHING.format(others), code or FAILED)
    taken = Counter[str]()
    for at, ((name, columns), traffic) in enumerate(wanted):
        taken[name] += 1
        stem = f"{Path(out).stem}-{name}" + f"-{taken[name]}" * (taken[name] > 1)
        file = str(Path(out).with_stem(stem)) if at and out != "-" else out
        write(file, [_csv(columns, traffic).encode(errors="replace")])
        sizes, calls = counted(len(traffic), "size"), counted(traffic.total(), "call")
        say(f"Wrote {file}: {calls} of {name}, at {sizes}.")
        if len(traffic) > MOST_PROBLEMS:
            say(f"Note: a run takes {MOST_PROBLEMS:,} of them. The commonest come first.")
    return code


def _run(command: Sequence[str], folder: Path) -> int:
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    try:
        process = subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path})
    except OSError as error:
        raise CommandError(f"can't run {command[0]}: {error.strerror}") from None
    # That is how a server is ended. The terminal sends the program its own Ctrl-C.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda sent, _: process.send_signal(sent))
    return code if (code := process.wait()) >= 0 else 128 - code


def _read(folder: Path) -> dict[tuple[str, _Columns], _Traffic]:
    found: dict[tuple[str, _Columns], _Traffic] = defaultdict(Counter)
    for file in folder.glob(f"*{sitecustomize.KEYS}"):
        lines = file.read_text(encoding="ascii").split("\n")[:-1]
        with file.with_suffix(sitecustomize.COUNTS).open("rb") as counts:
            numbers = struct.iter_unpack("Q", counts.read(8 * len(lines)))
        for line, (count,) in zip(lines, numbers, strict=True):
            name, keys, values = json.loads(line)
            if keys and count:
                columns = tuple(dict.fromkeys([*keys, "dtype"]))
                # A file of problems has no empty cells.
                given = {each: value for each, value in values.items() if value != ""}
                found[name, columns][tuple(given.get(each, "None") for each in columns)] += count
    return found


def _csv(columns: _Columns, traffic: _Traffic) -> str:
    """Triton tunes each dtype by itself, but one that never changes is no dimension."""
    kept = [
        at
        for at, name in enumerate(columns)
        if name != "dtype" or len(columns) == 1 or len({row[at] for row in traffic}) > 1
    ]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([*(columns[at] + "_" * (columns[at].lower() == WEIGHT) for at in kept), WEIGHT])
    writer.writerows([*(row[at] for at in kept), count] for row, count in traffic.most_common())
    return text.getvalue()
