"""Back ends that run programs. Importing one opens no context and starts no thread."""

import importlib
from typing import cast

from isotune.schema.trial import DeviceKind
from isotune_runner.devices.base import Backend

_MODULES: dict[DeviceKind, str] = {"cuda": "cuda", "opencl": "opencl", "cpu": "cpu"}


def backend(kind: DeviceKind) -> Backend:
    """The module that drives this kind. If its extra is missing, its `discover` says so."""
    return cast(Backend, importlib.import_module(f"{__name__}.{_MODULES[kind]}.backend"))
