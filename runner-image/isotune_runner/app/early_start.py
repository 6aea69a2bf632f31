"""What a local runner does before it has a device: it looks for one, and imports its compiler."""

import os
import sys

from isotune.protocol.subcommands import DeviceQuery, EarlyStart
from isotune_runner.app.discovery import discover_devices
from isotune_runner.processes import parents
from isotune_runner.processes.serving import die_with_parent


def begin(answers: int) -> parents.Parent | None:
    """Writes the devices to that descriptor. Returns the builders' parent, if it has begun one."""
    start = EarlyStart.model_validate_json(sys.stdin.readline())
    # In a child, since looking for devices starts their driver.
    if not (pid := os.fork()):
        try:
            _survey(start.query, answers)
        finally:
            os._exit(0)
    os.close(answers)
    parent = parents.forked(start.preload) if start.preload else None
    os.waitpid(pid, 0)
    return parent


def _survey(query: DeviceQuery, answers: int) -> None:
    die_with_parent()
    os.set_inheritable(answers, False)
    for descriptor in (1, 2):  # What a driver prints is not the runner's last words.
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    found = discover_devices(query).model_dump_json()
    with os.fdopen(answers, "w", encoding="utf-8") as pipe:
        print(found, file=pipe)
