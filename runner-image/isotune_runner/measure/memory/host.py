"""The limits on this process's memory: the machine's, and that of each cgroup above it."""

import contextlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath


@dataclass(frozen=True)
class MemoryLimit:
    name: str
    limit: int
    left: int
    """In bytes. Cached files count as left, as the kernel drops them before it kills."""


@dataclass(frozen=True)
class _Layout:
    limit: str
    usage: str
    cached: tuple[str, str]
    events: str


_V1 = _Layout(
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
    "memory.oom_control",
)
_V2 = _Layout("memory.max", "memory.current", ("active_file", "inactive_file"), "memory.events")
# Version 1 spells "no limit" as a number near 2**63.
_UNLIMITED = 2**60


class HostMemory:
    def __init__(self, proc: Path = Path("/proc"), mount: Path = Path("/sys/fs/cgroup")) -> None:
        self._meminfo = proc / "meminfo"
        self._groups: list[tuple[Path, _Layout]] = []
        membership = proc / "self" / "cgroup"
        for line in membership.read_text().splitlines() if membership.exists() else []:
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            root, layout = (mount / "memory", _V1) if controllers else (mount, _V2)
            # Without a cgroup namespace the path is the host's, and the group is at the root.
            path = PurePosixPath(group.lstrip("/"))
            folders = [root / each for each in (path, *path.parents)]
            self._groups += [(each, layout) for each in folders if (each / layout.limit).exists()]

    def rooms(self) -> list[MemoryLimit]:
        found = []
        for folder, layout in self._groups:
            with contextlib.suppress(OSError, ValueError):  # Version 2 spells it "max".
                if (limit := int((folder / layout.limit).read_text())) < _UNLIMITED:
                    counts = _counts(folder / "memory.stat")
                    cached = sum(counts.get(key, 0) for key in layout.cached)
                    used = int((folder / layout.usage).read_text()) - cached
                    found.append(MemoryLimit("the container's memory limit", limit, limit - used))
        counts = _counts(self._meminfo)
        if "MemAvailable" in counts:
            left = counts["MemAvailable"] + counts.get("SwapFree", 0)
            found.append(
                MemoryLimit("the machine's memory", 1024 * counts["MemTotal"], 1024 * left)
            )
        return found

    def kills(self) -> int:
        """How many processes of our cgroup the kernel has killed for want of memory."""
        nearest = self._groups[:1]
        return sum(_counts(folder / each.events).get("oom_kill", 0) for folder, each in nearest)


def _counts(file: Path) -> dict[str, int]:
    try:
        rows = [line.split() for line in file.read_text().splitlines()]
    except OSError:
        return {}
    return {row[0].rstrip(":"): int(row[1]) for row in rows if row[1:] and row[1].isdigit()}
