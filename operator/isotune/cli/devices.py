"""`isotune devices`."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.table import Table

from isotune.host import cores
from isotune.host.locks import LockHolder, Notices, is_held
from isotune.local.subcommands import discover_devices
from isotune.protocol.subcommands import DeviceQuery, DiscoveredDevice
from isotune.results.screens import plain
from isotune.runs.errors import FAILED, CommandError
from isotune.terminal import printing

_GIB = 2**30
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
_SHORT_UUID = 12


@dataclass(frozen=True)
class _Entry:
    device: DiscoveredDevice
    kinds: list[str]
    cores: list[int]
    free: bool
    holder: LockHolder | None
    queue: list[LockHolder]


def show_devices(*, as_json: bool) -> None:
    found = discover_devices(DeviceQuery(kind="all"), os.environ)
    if not found.devices:
        raise CommandError("\n".join(found.notes), FAILED)
    # The order in which they would be taken: GPUs before cores, and the free before the held.
    entries = sorted(_entries(found.devices), key=lambda e: (e.device.on_host, not e.free))
    if as_json:
        printing.show_json([_data(rank, each) for rank, each in enumerate(entries, 1)])
    else:
        printing.show(_table(entries))
    for note in found.notes:
        printing.say(f"Note: {note}")


def _entries(devices: Sequence[DiscoveredDevice]) -> Iterator[_Entry]:
    notices = Notices()

    def entry(device: DiscoveredDevice, kinds: list[str], key: str, own: list[int]) -> _Entry:
        return _Entry(device, kinds, own, not is_held(key), notices.holder(key), notices.queue(key))

    gpus = [each for each in devices if not each.on_host]
    for unique in dict.fromkeys(each.id for each in gpus):
        same = [each for each in gpus if each.id == unique]
        yield entry(same[0], [each.kind for each in same], unique, [])

    hosts = sorted((each for each in devices if each.on_host), key=lambda each: each.kind)
    kinds: list[str] = list(dict.fromkeys(each.kind for each in hosts))
    by_holder: dict[tuple[bool, LockHolder | None], _Entry] = {}
    for core in cores.allowed() if hosts else ():
        found = entry(hosts[0], kinds, cores.key(core), [])
        by_holder.setdefault((found.free, found.holder), found).cores.append(core)
    yield from by_holder.values()


def _data(rank: int, entry: _Entry) -> dict[str, object]:
    def party(who: LockHolder) -> dict[str, object]:
        return {"title": who.title, "pid": who.pid, "user": who.user}

    return {
        "rank": rank,
        **entry.device.model_dump(mode="json", exclude={"details", "on_host"}),
        "id": _name(entry),
        "kinds": entry.kinds,
        "cores": entry.cores,
        "free": entry.free,
        "holder": entry.holder and party(entry.holder),
        "queue": [party(each) for each in entry.queue],
    }


def _table(entries: Sequence[_Entry]) -> Table:
    # A machine with no GPU has nothing for these columns.
    load = ("BUSY", "MEMORY", "PROCS") if any(not e.cores for e in entries) else ()
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in ("#", "DEVICE", "KIND", "MODEL", *load, "HELD BY"):
        table.add_column(heading, overflow="fold", no_wrap=heading in ("#", *load))
    table.columns[1].min_width = _SHORT_UUID
    for rank, entry in enumerate(entries, 1):
        device = entry.device
        model = f"{device.model} ({device.shared})" if device.shared else device.model
        held = "free" if entry.free else str(entry.holder or "another process")
        if entry.queue and not entry.free:
            held += f", {len(entry.queue)} waiting"
        # A UUID's first group is enough for the eye, and for CUDA_VISIBLE_DEVICES.
        name = device.id[:_SHORT_UUID] if _UUID.search(device.id) else _name(entry)
        cells = (str(rank), name, " ".join(entry.kinds), model, *_load(device)[: len(load)])
        table.add_row(*map(plain, cells), plain(held, "green" if entry.free else "yellow"))
    return table


def _load(device: DiscoveredDevice) -> tuple[str, str, str]:
    used, total = device.memory_used, device.memory_total
    return (
        "" if device.utilization is None else f"{device.utilization}%",
        "" if used is None or total is None else f"{used / _GIB:.1f}/{total / _GIB:.0f} GiB",
        "" if device.processes is None else str(device.processes),
    )


def _name(entry: _Entry) -> str:
    if not entry.cores:
        return entry.device.id
    firsts = [core for core in entry.cores if core - 1 not in entry.cores]
    lasts = [core for core in entry.cores if core + 1 not in entry.cores]
    spans = (f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
    return f"core{'s' * (len(entry.cores) > 1)} {','.join(spans)}"
