"""Bytes after a buffer's end that no kernel may write."""

import zlib

import numpy as np
from numpy.random import default_rng

from isotune_runner.devices.base import OpenDevice


class GuardedBuffer:
    def __init__(self, device: OpenDevice, name: str, size: int, zone: int) -> None:
        self.memory = device.allocate(size + zone)
        self.size = size
        # Random, and unlike for each buffer, so that copying from one zone to another shows too.
        rng = default_rng(zlib.crc32(name.encode()))
        self._pattern = rng.integers(0, 256, zone, np.uint8)

    def arm(self) -> None:
        self.memory.write(self._pattern, self.size)

    def overrun(self) -> int | None:
        """How far past the end the first changed byte lies."""
        found = np.empty_like(self._pattern)
        self.memory.read(found, self.size)
        changed = np.flatnonzero(found != self._pattern)
        return int(changed[0]) if changed.size else None

    def close(self) -> None:
        self.memory.close()
