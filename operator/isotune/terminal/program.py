"""The signals and the exit of a process that exists to carry out one request."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable

from isotune.runs.errors import FAILED, INTERRUPTED, CommandError


def _print(error: CommandError) -> None:
    print(error, file=sys.stderr)


def run_as_program(
    work: Callable[[], object], on_error: Callable[[CommandError], None] = _print
) -> None:
    # Searching freshly imported modules for garbage, and again at exit, is a fifth of start-up.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # `kill` and a closed terminal stop the runners and tidy up, as Ctrl-C does. A shell starts
    # background jobs with SIGINT ignored, and nohup does the same for SIGHUP.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda *_: os.kill(os.getpid(), signal.SIGINT))
    try:
        work()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except CommandError as stop:
        on_error(stop)
        sys.exit(stop.code)
    except Exception as error:
        from isotune.ledger.engines import StorageError

        if not isinstance(error, StorageError):
            raise
        on_error(CommandError(str(error), FAILED))
        sys.exit(FAILED)
