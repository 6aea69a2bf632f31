"""Keeps the machine's faults from becoming a candidate's outcome.

Compilers, drivers and users' programs each report such a fault in their own way, so every failure
is followed by a probe of the machine. One that may have passed already is known only by the C
library's words for it in the failure's message, and earns a second attempt.
"""

import contextlib
import errno
import os
import tempfile
import threading
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from isotune.schema.trial import Candidate, Outcome, Result, Standing
from isotune_runner.errors import NO_ROOM, PASSING_FAULTS, Unavailable
from isotune_runner.measure.memory.error_messages import speaks_of_no_memory

# What a compiler needs for a moment, and has given back by the time that its failure is seen.
_SPARE_FILES = _SPARE_MEBIBYTES = 16
_SPARE_TASKS = 8
# The runner saw these for itself, and a second attempt must not undo them.
_CERTAIN = (Outcome.WRONG_RESULT, Outcome.OUT_OF_MEMORY, Outcome.TIMED_OUT)


def probe() -> None:
    """Raises `Unavailable` if this machine is short of something that every candidate needs."""
    try:
        with contextlib.ExitStack() as held:
            for _ in range(_SPARE_FILES):
                file = held.enter_context(tempfile.TemporaryFile(buffering=0))
            os.posix_fallocate(file.fileno(), 0, _SPARE_MEBIBYTES * 2**20)
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE):
            raise Unavailable(
                f"no more files can be opened ({error.strerror}); raise the limit (ulimit -n)"
            ) from None
        raise Unavailable(
            f"{_SPARE_MEBIBYTES} MiB can't be written to {Path(tempfile.gettempdir())} "
            f"({error.strerror}); give temporary files room, or set TMPDIR to another folder"
        ) from None
    over = threading.Event()
    try:
        # The kernel counts threads and processes against the same limits.
        for _ in range(_SPARE_TASKS):
            threading.Thread(target=over.wait).start()
    except RuntimeError:
        raise Unavailable(
            "no more processes can be started; end some, or raise the limit (ulimit -u, or the "
            "container's on PIDs)"
        ) from None
    finally:
        over.set()


async def trial(candidate: Candidate, attempt: Callable[[], Awaitable[Result]]) -> Result:
    """May raise `Unavailable`."""
    if _is_doubtful(result := await attempt()):
        _require_room(candidate, result := await attempt())
    return result


async def finals(
    candidates: Sequence[Candidate],
    attempt: Callable[[Sequence[Candidate]], Awaitable[list[Standing]]],
) -> list[Standing]:
    """Likewise. Finalists are compared with each other, so a second attempt is for all of them."""
    first = {each.key: each for each in await attempt(candidates)}
    doubtful = {key for key, each in first.items() if _is_doubtful(each.result)}
    if not doubtful:
        return list(first.values())
    left = [c for c in candidates if c.key in doubtful or not _has_failed(first[c.key].result)]
    second = {each.key: each for each in await attempt(left)}
    for candidate in left:
        _require_room(candidate, second[candidate.key].result)
    return list((first | second).values())


def _has_failed(result: Result) -> bool:
    return result.value is None and result.outcome is not Outcome.DISTURBED and not result.replayed


def _is_doubtful(result: Result) -> bool:
    if not _has_failed(result):
        return False
    probe()
    if result.outcome is Outcome.BUILD_FAILED and speaks_of_no_memory(result.message):
        return True  # Other builds share the machine's memory with it.
    signs = NO_ROOM if result.outcome in _CERTAIN else PASSING_FAULTS
    return any(words in result.message for words in signs)


def _require_room(candidate: Candidate, result: Result) -> None:
    """The disk that is full need not be the one that the probe writes to."""
    lines = result.message.splitlines() if _is_doubtful(result) else []
    if said := next((line for line in lines if any(words in line for words in NO_ROOM)), None):
        raise Unavailable(
            f"trial {candidate.number} found a disk full, twice ({said.strip():.300}); "
            "make room where it writes"
        )
