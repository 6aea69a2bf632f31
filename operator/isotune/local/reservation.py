"""Takes the best free devices that were discovered, and shares out the cores that remain."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from isotune.host import cores
from isotune.host.locks import Lock, is_held
from isotune.local import queueing
from isotune.protocol.subcommands import DeviceAllocation, DiscoveredDevice, Discovery

# More than a display server keeps on a GPU that has no screen.
_LEAST_FOR_A_USER = 64 * 2**20


class NoDevice(Exception):
    """No wait would bring one. The message says what to do."""


@dataclass(frozen=True)
class Reservation:
    allocation: DeviceAllocation
    lock: Lock


def reserve(
    discovery: Discovery,
    count: int,
    size: int,
    title: str,
    on_wait: queueing.OnWait,
    strict: bool,
) -> list[Reservation]:
    """Up to `count` devices, as soon as one is free. `size` is the cores of one on the host."""
    first = discovery.devices[0]
    if first.on_host:
        if size > (present := len(cores.allowed())):
            raise NoDevice(f"device.cores is {size}, but there are only {present}; lower it")
        numbers = {cores.key(core): core for core in cores.allowed()}
        pick = partial(pick_cores, list(numbers), count, size)
        taken = queueing.take(list(numbers), pick, title, on_wait)
        devices = [(first, tuple(numbers[key] for key in group)) for group, _ in taken]
    else:
        gpus = {each.id: each for each in discovery.devices if not each.on_host}
        locks = queueing.inner_names(list(gpus))
        # What shows on a GPU that is locked is most likely its holder's, and will go with it.
        shunned = {key for key in gpus if strict and _in_use(gpus[key]) and not is_held(locks[key])}
        pick_some = partial(pick_gpus, gpus, count, shunned=shunned)
        taken = queueing.take(list(gpus), pick_some, title, on_wait)
        devices = [(gpus[key], ()) for [key], _ in taken]
    allocations = share_out(devices, cores.allowed(), discovery.quota)
    return [
        Reservation(allocation, lock)
        for allocation, (_, lock) in zip(allocations, taken, strict=True)
    ]


def without_devices(discovery: Discovery, count: int) -> list[Reservation]:
    """For a replay, which times nothing."""
    devices = [(discovery.devices[0], ())] * min(count, len(cores.allowed()))
    return [
        Reservation(allocation, Lock())
        for allocation in share_out(devices, cores.allowed(), discovery.quota)
    ]


def of_model(discovery: Discovery, model: str) -> Discovery:
    """For a run that already has timings."""
    if not (devices := [each for each in discovery.devices if each.model == model]):
        raise NoDevice(
            f"this run's timings are from {model}, but the device here is "
            f"{discovery.devices[0].model}; add --fresh to start again on that"
        )
    return discovery.model_copy(update={"devices": devices})


def capacity(discovery: Discovery, model: str, size: int) -> int:
    """How many devices of this model the machine has, free or not."""
    if discovery.devices[0].on_host:
        return len(cores.allowed()) // size
    return sum(each.model == model for each in discovery.devices)


def _in_use(gpu: DiscoveredDevice) -> bool:
    return bool(gpu.processes) and (gpu.memory_used or 0) >= _LEAST_FOR_A_USER


def pick_gpus(
    gpus: dict[str, DiscoveredDevice],
    count: int,
    free: Sequence[str],
    shunned: Collection[str] = (),
) -> list[list[str]]:
    """Timings from two models can't be compared, so the best free GPU decides the model."""
    free = sorted(free, key=lambda key: key in shunned)
    if free and free[0] in shunned and len(shunned) < len(gpus):
        return []
    return [[key] for key in free if gpus[key].model == gpus[free[0]].model][:count]


def pick_cores(
    present: Sequence[str], count: int, size: int, free: Sequence[str]
) -> list[list[str]]:
    """From the last core down, since the first takes most interrupts.

    The first is also where every run's builders and ledger can go. It becomes a device only for a
    run that asks for the whole machine, and finds it free.
    """
    if len(free) < len(present):
        free = [key for key in free if key != present[0]]
    ends = range(len(free), size - 1, -size)
    return [list(free[end - size : end]) for end in ends][:count]


def share_out(
    devices: Sequence[tuple[DiscoveredDevice, tuple[int, ...]]],
    allowed: Sequence[int],
    quota: float,
) -> list[DeviceAllocation]:
    """Other runs' devices stay in the shares: they come and go, and runners step around them."""
    spare = [core for core in allowed if not any(core in own for _, own in devices)]
    count = len(devices)
    return [
        DeviceAllocation(
            device=device,
            cores=list(own),
            spare=spare[place::count] or spare,
            refuge=spare,
            quota=quota / count,
        )
        for place, (device, own) in enumerate(devices)
    ]
