"""Has a child process run or submit a manifest, or compare two runs.

A process of its own has its own event loop, cores and signals, so the caller's are left alone.
"""

import contextlib
import json
import math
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
from isotune.manifest.validation_errors import field_at
from isotune.runs.errors import BAD_INPUT
from isotune.schema.names import KIND
from isotune.schema.run import TuningRun
from isotune.sdk.errors import Error, InputError
from isotune.sdk.live_functions import with_sources

ManifestInput = str | os.PathLike[str] | Mapping[str, Any]

# -P: a file in the user's folder must not shadow a module.
_PROGRAM = (sys.executable, "-P", "-m", "isotune.sdk.child_process")
_STOPPING_SECONDS = 30
_LINES_KEPT = 40


def call(action: str, manifest: ManifestInput, *, quiet: bool, **options: object) -> TuningRun:
    file, content = _source(manifest)
    answer = ask(action, file, content, quiet=quiet, **options)
    return TuningRun.model_validate_json(json.dumps(answer))


def ask(action: str, file: str, content: bytes, *, quiet: bool, **options: object) -> Any:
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
        reply = json.loads(printed.read() or "{}")
    if "answer" in reply:
        return reply["answer"]
    # A dict has no file or line to name.
    said = (
        "\n".join(reply["causes"]) if content and reply.get("causes") else reply.get("error", said)
    )
    kind = InputError if process.returncode == BAD_INPUT else Error
    raise kind(said or f"isotune {action} ended with exit code {process.returncode}")


def _follow(process: subprocess.Popen[str], quiet: bool) -> str:
    """Returns its last lines. A notebook shows only what goes through `sys.stderr`."""
    assert process.stderr
    last: deque[str] = deque(maxlen=_LINES_KEPT)
    try:
        for line in process.stderr:
            last.append(line)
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
            content = json.dumps(_plain(with_sources(manifest), ())).encode()
        except RecursionError:
            raise InputError("the manifest holds itself, or is nested too deeply") from None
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


def _plain(value: Any, location: tuple[str | int, ...]) -> object:
    """As JSON can hold it."""
    if isinstance(value, Mapping):
        return {str(name): _plain(each, (*location, str(name))) for name, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(each, (*location, index)) for index, each in enumerate(value)]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    # Whoever has one of NumPy's types has imported it.
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.dtype | type):
        with contextlib.suppress(TypeError):
            if isinstance(value, numpy.dtype) or issubclass(value, numpy.generic):
                return numpy.dtype(value).name
    elif hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return _plain(listed, location)  # NumPy's arrays and numbers, and pandas' series.
    raise InputError(
        f"{field_at(location)}: a manifest holds only what JSON can, and not {value!r:.60}; "
        "give text, a finite number, a list or a dict"
    )
