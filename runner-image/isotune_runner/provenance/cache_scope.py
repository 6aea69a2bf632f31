"""Opens a run's build cache, under a digest of all that its builds have in common."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from isotune import triton
from isotune.protocol.messages import Definition
from isotune.schema.names import CACHE_SIZE_VARIABLE, CACHE_VARIABLE
from isotune_runner.build.cache import USUAL_LIMIT, BuildCache
from isotune_runner.devices import host
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import Unavailable
from isotune_runner.provenance.record import Record

_NO_SOURCE = (".py", ".csv", ".json")
_PACKAGE = Path(__file__).parents[1]
_OWN_CODE = (_PACKAGE / "build", _PACKAGE / "workloads", Path(triton.__file__).parent)


def open_cache(definition: Definition, device: DeviceInfo, record: Record, own: Path) -> BuildCache:
    """`own` is the runner's temporary folder, which serves if nothing may outlast the run."""
    provenance = record.provenance
    files = _sources(definition)
    outside = {path: digest for path, digest in provenance.files.items() if path[-3:] != ".py"}
    if definition.workload.chosen.data_files():
        outside = {}  # No weight is compiled in, so a retrained model has the same binaries.
    tools = {name: each for name, each in provenance.tools.items() if name != "python"}
    parts = (tools, files, outside, _target(device))
    digest = hashlib.sha256(repr([sorted(each.items()) for each in parts]).encode())
    for folder in _OWN_CODE:
        for path in sorted(folder.rglob("*.[ph]*")):
            digest.update(path.read_bytes() if path.suffix in (".py", ".h") else b"")
    shared = _shared_folder() if record.knows_every_include else None
    stamps = {path: each for path, each in record.stamps().items() if path in outside}
    return BuildCache(shared or own / "builds", digest.hexdigest(), own, _limit(), stamps)


def _shared_folder() -> Path | None:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if not (given := os.environ.get(CACHE_VARIABLE, str(usual / "isotune/builds"))):
        return None
    try:
        (folder := Path(given).absolute()).mkdir(0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def _limit() -> int:
    if not (given := os.environ.get(CACHE_SIZE_VARIABLE)):
        return USUAL_LIMIT
    if not (given.isdecimal() and int(given)):
        raise Unavailable(f"{CACHE_SIZE_VARIABLE} is {given!r}; give a whole number of MiB, over 0")
    return int(given) * 2**20


def _sources(definition: Definition) -> Mapping[str, str]:
    """The run's files, but for scripts and tables that no source or option names."""
    files = definition.files
    sources = {name: text for name, text in files.items() if not name.endswith(_NO_SOURCE)}
    options = definition.workload.chosen.command_line()
    said = "\n".join([*sources.values(), *options, definition.named_space().model_dump_json()])
    return sources | {name: text for name, text in files.items() if Path(name).name in said}


def _target(device: DeviceInfo) -> dict[str, object]:
    alike = replace(device, id="", driver="", top_clock=0, exclusive=False, mps=False)
    target: dict[str, object] = vars(alike) | {"cores": len(device.cores)}
    if device.traits.is_host:
        # -march=native and TVM go by these, and machines may share a home folder.
        features = re.search(r"^(flags|Features)\s*:.*", Path("/proc/cpuinfo").read_text(), re.M)
        target["processor"] = host.model(), features and features[0]
    return target
