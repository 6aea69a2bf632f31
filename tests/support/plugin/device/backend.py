import json

from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cpu.backend import CpuBuffer


def discover():
    return [DeviceInfo("adder", "adder-0", "Adder 1")]


def preload():
    pass


def open_device(info):
    return Adder()


class Adder:
    allocate = CpuBuffer

    def load(self, program, buffers):
        x, y = (buffers[name].memory.view(float) for name in program.launches[0].arguments)
        return Scaling(x, y, **json.loads(program.binary))

    def tick(self):
        return 1e-9

    def flush_cache(self):
        pass

    def close(self):
        pass


class Scaling:
    host_seconds = 0.0

    def __init__(self, x, y, factor, steps):
        self._x, self._y, self._factor, self._steps = x, y, factor, steps

    def run(self, repeats):
        self._y[:] = self._factor * self._x
        return 1e-3 * self._steps * repeats

    def close(self):
        pass
