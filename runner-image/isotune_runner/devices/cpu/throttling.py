"""Counts the times that a cgroup's CPU limit has stopped this process, under cgroups v1 or v2."""

from pathlib import Path, PurePosixPath

from isotune_runner.devices.cpu.telemetry import read


class Throttling:
    def __init__(
        self, membership: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")
    ) -> None:
        self._files: list[Path] = []
        self.unverified = ""
        for folder in _limited_groups(membership, mount):
            try:
                _count(folder / "cpu.stat")
                self._files.append(folder / "cpu.stat")
            except (OSError, ValueError):
                self.unverified = f"CPU throttling can't be seen, as {folder}/cpu.stat has no count"

    def count(self) -> int:
        try:
            return sum(map(_count, self._files))
        except (OSError, ValueError) as error:
            self._files, self.unverified = [], f"CPU throttling can no longer be seen ({error})"
            return 0


def _limited_groups(membership: Path, mount: Path) -> list[Path]:
    """Ours and those above it. A container may have its own mounted as the root."""
    found = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        root, limit = (mount / "cpu", "cpu.cfs_quota_us") if controllers else (mount, "cpu.max")
        path = PurePosixPath(group.lstrip("/"))
        for folder in (root / each for each in (path, *path.parents)):
            try:
                if not read(folder / limit).startswith((b"max", b"-1")):
                    found.append(folder)
            except OSError:
                continue
    return found


def _count(file: Path) -> int:
    words = read(file).split()
    return int(words[words.index(b"nr_throttled") + 1])
