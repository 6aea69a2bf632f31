"""`isotune doctor`."""

import os
from collections.abc import Iterator
from contextlib import closing

from rich.table import Table

from isotune.host import cores
from isotune.local.subcommands import SubcommandFailed, ask, discover_devices
from isotune.protocol.messages import Empty
from isotune.protocol.subcommands import Check, Checks, DeviceQuery, DiscoveredDevice
from isotune.results.screens import plain
from isotune.results.units import counted
from isotune.runs.device_claims import claim
from isotune.runs.errors import FAILED
from isotune.schema.model import Model
from isotune.terminal import printing

_MARKS = {"Passed": ("ok", "green"), "Failed": ("FAILED", "red"), "Skipped": ("skipped", "dim")}


def doctor(only: str | None, *, as_json: bool) -> int:
    checks = list(_checks(only))
    failed = sum(each.result == "Failed" for each in checks)
    if as_json:
        printing.show_json({"passed": not failed, "checks": [each.to_json() for each in checks]})
    else:
        printing.say("")
        printing.show(_table(checks))
        ending = f"{counted(failed, 'check')} failed." if failed else "No check failed."
        printing.show(plain(f"\n{ending}", "bold"))
    return FAILED if failed else 0


def _checks(only: str | None) -> Iterator[Check]:
    if only in (None, "cuda"):
        yield from _ask("versions", Empty(), "cuda")
    found = discover_devices(DeviceQuery.model_validate({"kind": only or "all"}), os.environ)
    if not found.devices:
        detail, where = "there is no device to check", only or "this machine"
        yield Check(
            device=where, name="opens", result="Failed", detail=detail, remedy=found.notes[0]
        )
    kinds: dict[tuple[str, bool], list[DiscoveredDevice]] = {}
    for device in found.devices:
        kinds.setdefault((device.kind, device.on_host), []).append(device)
    for (kind, _), devices in kinds.items():
        [reservation] = claim(found.model_copy(update={"devices": devices}), "doctor", printing.say)
        with closing(reservation.lock):
            cores.step_aside()
            printing.say(f"Checking {kind} on {reservation.allocation.device.model}")
            yield from _ask("examine", reservation.allocation, kind)


def _ask(subcommand: str, question: Model, where: str) -> list[Check]:
    try:
        return ask(subcommand, question, Checks, os.environ).checks
    except SubcommandFailed as error:
        remedy = "see that the device's driver works for other programs"
        return [
            Check(device=where, name="opens", result="Failed", detail=str(error), remedy=remedy)
        ]


def _table(checks: list[Check]) -> Table:
    table = Table.grid(padding=(0, 2))
    for wraps in (False, False, False, True):
        table.add_column(no_wrap=not wraps, overflow="fold")
    for check in checks:
        kind = check.device.partition(" ")[0]
        table.add_row(plain(*_MARKS[check.result]), kind, check.name, plain(check.detail))
        if check.remedy:
            table.add_row("", "", "", plain(f"To mend it: {check.remedy}", "yellow"))
    return table
