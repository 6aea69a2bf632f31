"""The process in which the Python API starts a run: `run|submit FILE OPTIONS_AS_JSON`."""

import ctypes
import json
import signal
import sys
from functools import partial
from typing import Any

from isotune import terminal
from isotune.host import cores
from isotune.host.startup import lasting
from isotune.terminal.program import run_as_program

ERROR_MARK = "\0"

_PR_SET_PDEATHSIG = 1


def _answer(action: str, file: str, options: dict[str, Any]) -> None:
    if action == "run":
        cores.step_aside()
        with lasting():
            from isotune.runs.start import run_locally

        run = next(run_locally(file, terminal.progress, **options))
    else:
        from isotune.runs.submission import submit

        run = submit(file, progress=terminal.progress(), **options)[0].run
    from isotune.runs.sources import public_json

    print(json.dumps(public_json(run)))


if __name__ == "__main__":
    # These outlive exec. With SIGCHLD ignored, every runner would seem to have ended well.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    # A notebook whose kernel is restarted must not leave a run holding the device.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    action, file, options = sys.argv[1:]
    run_as_program(partial(_answer, action, file, json.loads(options)), ERROR_MARK)
