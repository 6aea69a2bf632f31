"""Bytes on either side of a buffer that no kernel may write."""

import zlib

import numpy as np
from numpy.random import default_rng

from isotune_runner.devices.base import OpenDevice


class GuardedBuffer:
    def __init__(self, device: OpenDevice, name: str, size: int, zone: int) -> None:
        self.memory = device.allocate(size + zone, ahead=zone)
        self.size = size
        # Random, and unlike for each buffer, so that copying from one zone to another shows too.
        rng = default_rng(zlib.crc32(name.encode()))
        self._ahead, self._past = rng.integers(0, 256, (2, zone), np.uint8)

    def arm(self) -> None:
        self.memory.write(self._ahead, -self._ahead.size)
        self.memory.write(self._past, self.size)

    def stray_write(self) -> str | None:
        """Where the changed byte that is nearest to the buffer lies."""
        found = np.empty_like(self._past)
        self.memory.read(found, self.size)
        if (changed := np.flatnonzero(found != self._past)).size:
            return f"past its end, first at {changed[0]} bytes beyond it"
        self.memory.read(found, -found.size)
        if (changed := np.flatnonzero(found != self._ahead)).size:
            return f"ahead of its start, as far as {found.size - changed[0]} bytes before it"
        return None

    def close(self) -> None:
        self.memory.close()
