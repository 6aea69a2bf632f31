"""The process's side of both fronts: what it prints, its signals and its exit."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `--help` imports this package, and must load no model.
    from isotune.runs.progress import Progress


def progress() -> "Progress":
    """Imports rich only when called, so that a run can do that while it looks for devices."""
    from isotune.terminal.watcher import TerminalProgress

    return TerminalProgress()
