"""Gives a manifest to a child process, which runs or submits it.

A process of its own has its own event loop, cores and signals, so the caller's are left alone.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from isotune.manifest.documents import LARGEST_MANIFEST, DocumentError, read_documents
from isotune.runs.errors import BAD_INPUT
from isotune.schema.names import KIND
from isotune.schema.run import TuningRun
from isotune.sdk.child_process import ERROR_MARK
from isotune.sdk.errors import Error, InputError

ManifestInput = str | os.PathLike[str] | Mapping[str, Any]

# -P: a file in the user's folder must not shadow a module.
_PROGRAM = (sys.executable, "-P", "-m", "isotune.sdk.child_process")
_STOPPING_SECONDS = 30
_LINES_KEPT = 40


def call(action: str, manifest: ManifestInput, *, quiet: bool, **options: object) -> TuningRun:
    file, content = _source(manifest)
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
        given.write(content)
        given.seek(0)
        # In a session of its own, so that an interrupt reaches it once, from us.
        with subprocess.Popen(
            [*_PROGRAM, action, file, json.dumps(options)],
            stdin=given,
            stdout=printed,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as process:
            said = _follow(process, quiet)
        printed.seek(0)
        if answer := printed.read():
            return TuningRun.model_validate_json(answer)
    if content:
        said = "\n".join(line.removeprefix("standard input:1: ") for line in said.splitlines())
    kind = InputError if process.returncode == BAD_INPUT else Error
    raise kind(said or f"isotune {action} ended with exit code {process.returncode}")


def _follow(process: subprocess.Popen[str], quiet: bool) -> str:
    """Returns its last lines. A notebook shows only what goes through `sys.stderr`."""
    assert process.stderr
    last: deque[str] = deque(maxlen=_LINES_KEPT)
    try:
        for line in process.stderr:
            if line.startswith(ERROR_MARK):
                # It will be raised, so it isn't printed too.
                quiet = True
                last.clear()
            last.append(line.removeprefix(ERROR_MARK))
            if not quiet:
                print(line, end="", file=sys.stderr, flush=True)
        process.wait()
    except BaseException:
        try:
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=_STOPPING_SECONDS)
        finally:
            process.kill()
            process.wait()
        raise
    return "".join(last).strip()


def _source(manifest: ManifestInput) -> tuple[str, bytes]:
    """The child's FILE, and its standard input."""
    if isinstance(manifest, Mapping):
        try:
            content = json.dumps(manifest, default=_plain, allow_nan=False).encode()
        except (TypeError, ValueError) as error:
            raise InputError(f"the manifest must hold only what JSON can: {error}") from None
        _check_one_run("the manifest", content)
        return "-", content
    if not isinstance(manifest, str | os.PathLike) or "\n" in os.fspath(manifest):
        raise InputError("give the manifest as a path or a dict; yaml.safe_load makes a dict")
    path = Path(manifest).expanduser().absolute()
    # The child names the mistakes of a file that can't be read.
    with contextlib.suppress(OSError), path.open("rb") as file:
        _check_one_run(str(manifest), file.read(LARGEST_MANIFEST + 1))
    return str(path), b""


def _check_one_run(name: str, content: bytes) -> None:
    with contextlib.suppress(DocumentError):
        documents = [each.data for each in read_documents(content)]
        count = sum(isinstance(each, dict) and each.get("kind") == KIND for each in documents)
        if count > 1:
            raise InputError(f"{name} holds {count} runs; give one at a time")


def _plain(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers, and pandas' series.
        return value.tolist()
    raise TypeError(f"it has a {type(value).__name__}")
