"""Takes locks that are free, or waits in line for them. Nothing is held while waiting."""

import contextlib
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from isotune.host.locks import Lock, LockHolder, Notices, is_held

Pick = Callable[[Sequence[str]], Sequence[Sequence[str]]]
"""Given the free keys, in order, the groups of them to take. None, if they are too few."""
OnWait = Callable[[Mapping[str, LockHolder | None], int], None]
"""Given who holds each key that is not free, and how many came earlier and still wait."""

_POLL_SECONDS = 0.05
_NEWS_SECONDS = 1
# One that came earlier may be suspended, or may want more than is free.
_COURTESY_SECONDS = 2


def take(
    keys: Sequence[str], pick: Pick, title: str, on_wait: OnWait
) -> list[tuple[Sequence[str], Lock]]:
    """Each group that was picked, with its lock."""
    me = LockHolder.this_process(title)
    names = inner_names(keys)
    with closing(Lock.queue_for(names.values(), me)):
        earlier_free, changed_at, told_at = None, 0.0, 0.0
        while True:
            now, free = time.monotonic(), [key for key in keys if not is_held(names[key])]
            if free != earlier_free:
                earlier_free, changed_at = free, now
            if groups := pick(free):
                ahead = _ahead(me, [names[key] for key in free], Notices())
                if not ahead or now - changed_at > _COURTESY_SECONDS:
                    locks = [Lock.take([names[key] for key in group], me) for group in groups]
                    if taken := [(g, lock) for g, lock in zip(groups, locks, strict=True) if lock]:
                        return taken
            # Not at once, since a new holder names itself just after it has taken the lock.
            elif now > changed_at and now - told_at > _NEWS_SECONDS:
                told_at, notices = now, Notices()
                holders = {key: notices.holder(names[key]) for key in keys if key not in free}
                on_wait(holders, _ahead(me, list(names.values()), notices))
            time.sleep(_POLL_SECONDS)


def inner_names(keys: Sequence[str]) -> dict[str, str]:
    """A run under `isotune exec` would wait for ever for a lock that is held on its behalf.

    So the descendants of a holder compete, among themselves, for a lock within the holder's.
    """
    notices, namespace = Notices(), LockHolder.this_process("").pid_namespace

    def innermost(name: str) -> str:
        holder = notices.holder(name)
        if holder and holder.pid_namespace == namespace and holder.pid in _lineage():
            return innermost(f"{name} within {holder.pid}")
        return name

    return {key: innermost(key) for key in keys}


def _ahead(me: LockHolder, names: Sequence[str], notices: Notices) -> int:
    queued = {(each.since, each.pid) for name in names for each in notices.queue(name)}
    return sum(place < (me.since, me.pid) for place in queued)


def _lineage() -> list[int]:
    import psutil  # Only a device that is held needs it.

    pids = [os.getpid()]
    with contextlib.suppress(psutil.Error):
        while pids[-1]:
            pids.append(psutil.Process(pids[-1]).ppid())
    return pids
