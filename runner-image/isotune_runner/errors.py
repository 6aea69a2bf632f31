"""Failures that cost one trial, and those that end a runner."""

import errno
import os
import re
import signal
from functools import partial

from isotune.schema.trial import Outcome

_FOLDER = r"/isotune-(?:[a-z]+-)?\w{8}"
NO_ROOM = [os.strerror(each) for each in (errno.ENOSPC, errno.EDQUOT)]
PASSING_FAULTS = [
    *NO_ROOM,
    *(os.strerror(each) for each in (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.EIO)),
    *(str(signal.strsignal(each)) for each in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)),
]
"""The C library's words for faults of the machine that may be over by now."""


def without_temporary_paths(message: str) -> str:
    """They are gone before anyone reads it. A run's files get the names that the manifest gives."""
    root = re.sub(f"({_FOLDER})*/?$", "", os.environ.get("TMPDIR") or "/tmp")
    ours = f"{re.escape(root)}(?:{_FOLDER})+"
    message = re.sub(rf"{ours}/trial-\w{{8}}", "{dir}", message)
    message = re.sub(rf"{ours}/(?:files|sources)(?![\w./-])", ".", message)
    return re.sub(rf"{ours}/(?:files/|sources/)?", "", message)


class CandidateError(Exception):
    """The candidate is at fault. Its trial gets this outcome and message, and the run goes on."""

    def __init__(self, outcome: Outcome, message: str, *, spoils_process: bool = False) -> None:
        super().__init__(without_temporary_paths(message))
        self.outcome = outcome
        self.spoils_process = spoils_process
        """Whether only a new process can use the device again, as after a sticky CUDA error."""

    def __reduce__(self) -> tuple[object, ...]:
        make = partial(CandidateError, spoils_process=self.spoils_process)
        return make, (self.outcome, str(self))


class WorkloadError(Exception):
    """The manifest or a user's file is at fault. The message names the field and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(without_temporary_paths(message))


class Unavailable(Exception):
    """This machine lacks a device or a program. The message says which, and how to get it."""


class NoVisibleGpu(Unavailable):
    """The driver works, but shows this process no GPU."""


class NotExclusive(Exception):
    """The device stayed busy for `isolation.timeout`. The message says what was seen."""
