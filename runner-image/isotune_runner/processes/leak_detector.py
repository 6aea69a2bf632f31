"""Finds what a candidate has left running in its worker, to slow or crash the next one."""

import os
from pathlib import Path

from isotune_runner.processes import process_tree

_THREAD_POOLS = (b"/libgomp", b"/libomp")


class LeakDetector:
    def __init__(self, in_process: bool, cores: int) -> None:
        """Only a candidate that runs `in_process` can start anything. A driver may do so freely."""
        self._in_process, self._cores = in_process, cores
        self._threads = len(process_tree.threads(os.getpid()))

    def exist(self) -> bool:
        if not self._in_process:
            return False
        if process_tree.has_children():
            return True
        added = len(process_tree.threads(os.getpid())) - self._threads
        return added > 0 and not (added < self._cores and _has_a_pool())


def _has_a_pool() -> bool:
    """OpenMP keeps an idle thread for each further core, and the next candidate uses them."""
    mapped = Path("/proc/self/maps").read_bytes()
    return any(name in mapped for name in _THREAD_POOLS)
