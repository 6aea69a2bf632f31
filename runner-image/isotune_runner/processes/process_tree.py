"""A process and all that it started, those that left its group or outlived their parent included.

A process group can be left with one call, as daemons and launchers such as torchrun do. Descent
can't: an orphan passes to its nearest ancestor that has asked to adopt.

The guard reads these around samples, so this is not psutil. That takes 1.8 ms to list a tree among
75 processes, against 0.1 ms here, and counts pages that the kernel could drop as resident.
"""

import contextlib
import ctypes
import os
import signal
from collections.abc import Collection
from pathlib import Path

_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_FORK_SERVER = "isotune-forker"
_PROC = Path("/proc")


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def become_a_fork_server() -> None:
    adopt_orphans()
    ctypes.CDLL(None).prctl(_PR_SET_NAME, _FORK_SERVER.encode())


def become_a_child() -> None:
    adopt_orphans()
    ctypes.CDLL(None).prctl(_PR_SET_NAME, b"isotune-child")


def threads(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"{_PROC}/{pid}/task")]  # noqa: PTH208 (faster)
    except OSError:
        return []


def children(pid: int) -> list[int]:
    if not (_PROC / "thread-self" / "children").exists():
        # A kernel built without these lists. Asking every process is slower, and as good.
        everyone = [int(each.name) for each in _PROC.iterdir() if each.name.isdigit()]
        return [each for each in everyone if _status(each).get("PPid") == str(pid)]
    found: list[int] = []
    for thread in threads(pid):
        with contextlib.suppress(OSError):
            found += map(int, (_PROC / f"{pid}/task/{thread}/children").read_text().split())
    return found


def has_children() -> bool:
    """Whether this process has any, living or not yet waited for. It costs one system call."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def reap_ended() -> bool:
    """Waits for this process's children that have ended. Returns whether any is left."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def names_below(head: int) -> list[str]:
    """Of its descendants, each once."""
    return sorted({_status(pid).get("Name", "") for pid in members(head)[1:]} - {""})


def has_ended(pid: int) -> bool:
    """True too of one that its parent has yet to wait for."""
    return _status(pid).get("State", "Z").startswith(("Z", "X"))


def runner() -> int | None:
    """The runner's main process, if this process was forked by one of its fork servers."""
    parent = _status(os.getppid())
    return int(parent["PPid"]) if parent.get("Name") == _FORK_SERVER else None


def cores(pid: int) -> set[int]:
    """Where it may run. Nowhere, if it has gone."""
    try:
        return os.sched_getaffinity(pid)
    except OSError:
        return set()


def members(head: int) -> list[int]:
    """`head` first, then its descendants."""
    found = [head]
    for pid in found:
        found += [child for child in children(pid) if child not in found]
    return found


def resident(pids: Collection[int]) -> int:
    """Bytes of memory that the kernel can't drop. A page that several share counts for each."""
    sizes = [each.get(key, "0") for each in map(_status, pids) for key in ("RssAnon", "RssShmem")]
    return 1024 * sum(int(size.split()[0]) for size in sizes)


def kill(head: int) -> None:
    for pid in members(head):
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def reap_orphans(spare: Collection[int]) -> None:
    """Kills and waits for this process's other children, and for theirs as they pass to it."""
    while orphans := [pid for pid in children(os.getpid()) if pid not in spare]:
        for pid in orphans:
            kill(pid)
        for pid in orphans:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)


def _status(pid: int) -> dict[str, str]:
    try:
        lines = (_PROC / str(pid) / "status").read_text(errors="replace").splitlines()
    except OSError:
        return {}
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
