"""The node as the machine sees it: one process, to start, find again, enter and end."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.cluster import layout
from tests.support.cluster.shell import RigError, eventually

RECORD = layout.STATE / "node.json"
NAMESPACES = ("mount", "net", "pid", "uts", "ipc")
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@dataclasses.dataclass(frozen=True)
class NodeProcess:
    """A PID alone may since have passed to a stranger, hence the boot and the start time."""

    pid: int
    started: str
    boot: str

    @classmethod
    def of(cls, pid):
        """None if there is no such live process."""
        try:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except (FileNotFoundError, ProcessLookupError):
            return None
        return None if fields[0] == "Z" else cls(pid, fields[19], BOOT_ID.read_text().strip())

    @classmethod
    def find(cls):
        """This checkout's running node, or None."""
        try:
            recorded = cls(**json.loads(RECORD.read_text()))
        except (FileNotFoundError, ValueError, TypeError):
            return None
        return recorded if cls.of(recorded.pid) == recorded else None

    @classmethod
    def start(cls):
        environment = {
            "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(layout.INSIDE),
            "KUBECONFIG": str(layout.KUBECONFIG),
            "XDG_CACHE_HOME": str(layout.CACHE.parents[1]),
        }
        unshare = ["unshare", *(f"--{name}" for name in NAMESPACES), "--fork"]
        with (layout.LOGS / "node.log").open("ab") as log:
            # setsid forks, so the node is nobody's child and outlives this command.
            subprocess.run(
                ["setsid", "--fork", *unshare, sys.executable, "-m", "tests.support.cluster.node"],
                cwd=layout.REPOSITORY,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                check=True,
            )
        return eventually(cls.find, timeout=30, interval=0.05)

    def record(self):
        RECORD.write_text(json.dumps(dataclasses.asdict(self)))

    def path(self, inside):
        """The way from the machine to a file of the node."""
        return Path(f"/proc/{self.pid}/root") / Path(inside).relative_to("/")

    def enter(self, *namespaces):
        """The prefix that runs a command in these namespaces of the node, by default in all."""
        if self.of(self.pid) != self:
            raise RigError(f"the node has stopped; see {layout.LOGS / 'node.log'}")
        flags = [f"--{name}" for name in namespaces or NAMESPACES]
        return ["nsenter", f"--target={self.pid}", *flags]

    def kill(self):
        """Returns once everything on the node has ended: a namespace's PID 1 is the last to go."""
        if self.of(self.pid) == self:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            eventually(lambda: not Path(f"/proc/{self.pid}").exists(), timeout=60, interval=0.05)
