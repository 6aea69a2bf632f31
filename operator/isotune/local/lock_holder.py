"""Keeps a lock for a process that is about to become another program.

The program can't be given the lock: it might close it, or leave it to a child that lingers.
"""

import os
import select
import time
from pathlib import Path

from isotune.host.locks import Lock


def keep_until_exit(lock: Lock) -> None:
    """Call it with no other thread running."""
    owner = os.getpid()
    try:
        watch: int | None = os.pidfd_open(owner)
    except (OSError, AttributeError):  # Before Linux 5.3, or in a strict container.
        watch = None
    # Twice, so that the program has no child that it did not start, and may wait for.
    if middle := os.fork():
        os.waitpid(middle, 0)
        return
    try:
        os.setsid()
        if os.fork() == 0:
            # Whoever reads the program's output must not wait for this process to close it.
            for descriptor in [int(each.name) for each in Path("/proc/self/fd").iterdir()]:
                if descriptor not in (watch, *lock.descriptors()):
                    os.closerange(descriptor, descriptor + 1)
            os.chdir("/")
            _wait_for(owner, watch)
    finally:
        os._exit(0)


def _wait_for(pid: int, watch: int | None) -> None:
    if watch is not None:
        select.select([watch], [], [])
        return
    import psutil

    owner = psutil.Process(pid)
    while owner.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.1)
