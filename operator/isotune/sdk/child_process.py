"""The process in which the Python API works: `run|submit|compare FILE OPTIONS_AS_JSON`.

It prints one JSON object, with an `answer`, or with an `error` and the `causes` of a bad manifest.
"""

import ctypes
import json
import signal
import sys
from functools import partial
from typing import Any

from isotune import terminal
from isotune.host import cores
from isotune.host.startup import lasting
from isotune.runs.errors import BadManifest, CommandError
from isotune.terminal.program import run_as_program

_PR_SET_PDEATHSIG = 1


def _run(file: str, options: dict[str, Any]) -> object:
    cores.step_aside()
    with lasting():
        from isotune.runs.start import run_locally

    run = next(run_locally(file, terminal.progress, **options))
    from isotune.runs.sources import public_json

    return public_json(run)


def _submit(file: str, options: dict[str, Any]) -> object:
    from isotune.runs.sources import public_json
    from isotune.runs.submission import submit

    return public_json(submit(file, progress=terminal.progress(), **options)[0].run)


def _compare(_: str, options: dict[str, Any]) -> object:
    from isotune.runs.comparing import comparison_json, comparison_of
    from isotune.runs.sources import open_source, source_of

    named, limit = options["runs"], options["limit"]
    sources = [source_of(name, partial(open_source, *place)) for name, place in named]
    runs = [source.run(name) for source, (name, _) in zip(sources, named, strict=True)]
    found = comparison_of(sources, runs, limit, terminal.progress().say, retime=options["retime"])
    return comparison_json(found, runs, limit)


def _answer(action: str, file: str, options: dict[str, Any]) -> None:
    work = {"run": _run, "submit": _submit, "compare": _compare}[action]
    print(json.dumps({"answer": work(file, options)}))


def _refuse(error: CommandError) -> None:
    causes = error.causes if isinstance(error, BadManifest) else []
    print(json.dumps({"error": str(error), "causes": causes}))


if __name__ == "__main__":
    # These outlive exec. With SIGCHLD ignored, every runner would seem to have ended well.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    # A notebook whose kernel is restarted must not leave a run holding the device.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    action, file, options = sys.argv[1:]
    run_as_program(partial(_answer, action, file, json.loads(options)), _refuse)
