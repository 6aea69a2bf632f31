"""Locks that every user of a machine shares, and that die with their holders.

A lock is a name in Linux's abstract namespace of Unix sockets. It has no file, so no owner, mode,
link or cleaner of /tmp can get in its way, and a program that the holder starts does not inherit
it. Who holds it, and who waits, is spelled out in further names, which /proc/net/unix lists.
Each network namespace, and so most containers, has locks of its own.
"""

import contextlib
import errno
import hashlib
import os
import pwd
import re
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

Role = Literal["holds", "waits"]

_LONGEST_NAME = 107
_NOTICE = re.compile(r" @isotune/(holds|waits)/(\w+)((?:/[0-9a-f]{1,16}){4})/([ -~]*)$", re.M)


@dataclass(frozen=True, order=True)
class LockHolder:
    """A process that holds a lock or waits for it. The earliest sorts first."""

    since: int
    """In microseconds, on the machine's monotonic clock."""
    pid: int
    uid: int
    pid_namespace: int
    title: str

    @classmethod
    def this_process(cls, title: str) -> Self:
        namespace = 0
        with contextlib.suppress(OSError):
            namespace = Path("/proc/self/ns/pid").stat().st_ino
        since = time.monotonic_ns() // 1000
        return cls(since, os.getpid(), os.getuid(), namespace, re.sub("[^ -~]", "?", title))

    @property
    def user(self) -> str:
        try:
            return pwd.getpwuid(self.uid).pw_name
        except (KeyError, OverflowError):
            return str(self.uid)

    def __str__(self) -> str:
        return f"{self.title} (pid {self.pid}, user {self.user})"


class Lock:
    """One or more names, held until it is closed."""

    def __init__(self) -> None:
        self._sockets: list[socket.socket] = []

    @classmethod
    def take(cls, keys: Iterable[str], party: LockHolder) -> Self | None:
        """All of them or none, without waiting."""
        lock = cls()
        for key in keys:
            if not lock._bind(_name(key)):
                lock.close()
                return None
            lock._bind(_notice("holds", key, party))
        return lock

    @classmethod
    def queue_for(cls, keys: Iterable[str], party: LockHolder) -> Self:
        """Locks nothing, and only shows others who came first."""
        lock = cls()
        for key in keys:
            lock._bind(_notice("waits", key, party))
        return lock

    def descriptors(self) -> list[int]:
        return [each.fileno() for each in self._sockets]

    def close(self) -> None:
        while self._sockets:
            self._sockets.pop().close()

    def _bind(self, name: str) -> bool:
        bound = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        try:
            bound.bind(name)
        except OSError as error:
            bound.close()
            if error.errno != errno.EADDRINUSE:
                raise
            return False
        self._sockets.append(bound)
        return True


def is_held(key: str) -> bool:
    """Asks without taking it, so that looking never turns another process away."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(_name(key)) == 0


class Notices:
    """Who holds and who waits, at one moment. Only `is_held` and `take` are the last word."""

    def __init__(self) -> None:
        self._parties: dict[tuple[str, str], set[LockHolder]] = {}
        try:
            listing = Path("/proc/net/unix").read_bytes().decode(errors="replace")
        except OSError:
            return
        for role, digest, numbers, title in _NOTICE.findall(listing):
            since, pid, uid, namespace = (int(each, 16) for each in numbers[1:].split("/"))
            party = LockHolder(since, pid, uid, namespace, title)
            self._parties.setdefault((role, digest), set()).add(party)

    def holder(self, key: str) -> LockHolder | None:
        return max(self._parties.get(("holds", _digest(key)), ()), default=None)

    def queue(self, key: str) -> list[LockHolder]:
        return sorted(self._parties.get(("waits", _digest(key)), ()))


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:12]


def _name(key: str) -> str:
    return f"\0isotune/lock/{_digest(key)}"


def _notice(role: Role, key: str, party: LockHolder) -> str:
    numbers = f"{party.since:x}/{party.pid:x}/{party.uid:x}/{party.pid_namespace:x}"
    name = f"\0isotune/{role}/{_digest(key)}/{numbers}/{party.title}"
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."
