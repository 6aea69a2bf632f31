"""Finds this machine's devices, and ranks them. It opens none."""

from collections.abc import Sequence

from pydantic import TypeAdapter

from isotune.protocol.subcommands import DeviceQuery, DiscoveredDevice, Discovery
from isotune.schema.products import same_product
from isotune.schema.registry import DEVICES, HOST_DEVICE, USUAL_DEVICE, DeviceKind
from isotune_runner.app.device_ranking import ranked
from isotune_runner.devices import backend, device_requirements, monitor_of
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import Unavailable
from isotune_runner.processes.cpu_quota import cpu_quota

_INFO = TypeAdapter(DeviceInfo)


def discover_devices(query: DeviceQuery) -> Discovery:
    notes: list[str] = []
    try:
        if query.kind == "all":
            found = [each for kind in DEVICES for each in _if_any(kind, notes)]
        elif query.kind == "auto":
            found = _fitting(_best_present(notes), query)
        else:
            found = _fitting(_described(backend(query.kind).discover()), query)
    except Unavailable as error:
        return Discovery(devices=[], notes=[". Also, ".join([str(error), *notes])])
    return Discovery(devices=found, notes=notes, quota=cpu_quota(cores=query.cores))


def _best_present(notes: list[str]) -> list[DiscoveredDevice]:
    """The first kind that has a GPU, or else the host."""
    for kind, traits in DEVICES.items():
        if traits.is_host:
            continue
        # Only the absence of the usual kind is worth a note.
        found = _if_any(kind, notes if kind == USUAL_DEVICE else [])
        if gpus := [each for each in found if not each.on_host]:
            return gpus
    return _described(backend(HOST_DEVICE).discover())


def _if_any(kind: DeviceKind, notes: list[str]) -> list[DiscoveredDevice]:
    try:
        return _described(backend(kind).discover())
    except Unavailable as error:
        notes.append(str(error))
        return []


def _fitting(found: list[DiscoveredDevice], query: DeviceQuery) -> list[DiscoveredDevice]:
    if query.model:
        present = ", ".join(dict.fromkeys(each.model for each in found))
        if not (found := [each for each in found if same_product(each.model, query.model)]):
            raise Unavailable(
                f"device.model is {query.model}, but this machine has {present}; "
                "name one of those, or remove it"
            )
    # A run doesn't move from a GPU to the host because the GPU is shared or busy.
    found = [each for each in found if each.on_host == found[0].on_host]
    fit = [e for e in found if not (query.whole and e.shared) and (query.mps or not e.mps)]
    if not fit:
        raise device_requirements.refusal(found[0].id, found[0].shared or "", mps=found[0].mps)
    return fit


def _described(devices: Sequence[DeviceInfo]) -> list[DiscoveredDevice]:
    found = [_describe(each) for each in devices]
    return [*ranked([e for e in found if not e.on_host]), *(e for e in found if e.on_host)]


def _describe(device: DeviceInfo) -> DiscoveredDevice:
    usage = monitor_of(device).usage()
    return DiscoveredDevice(
        id=device.id,
        kind=device.kind,
        model=device.model,
        on_host=device.on_host,
        shared=usage.shared,
        mps=usage.mps,
        utilization=usage.utilization,
        memory_used=usage.memory_used,
        memory_total=usage.memory_total,
        processes=usage.processes,
        details=_INFO.dump_json(device).decode(),
    )
