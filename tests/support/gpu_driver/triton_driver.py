"""Gives Triton's real `do_bench` what it takes from PyTorch, which can't run on the stand-in."""

from cuda.bindings import driver
from triton.runtime import driver as triton_driver

_CACHE_SIZE = 256 * 1024


class Event:
    def __init__(self, enable_timing):
        _, self._event = driver.cuEventCreate(0)

    def record(self):
        driver.cuEventRecord(self._event, 0)

    def elapsed_time(self, end):
        return driver.cuEventElapsedTime(self._event, end._event)[1]


class Driver:
    Event = Event

    def get_device_interface(self):
        return self

    def synchronize(self):
        driver.cuCtxSynchronize()

    def get_empty_cache_for_benchmark(self):
        return driver.cuMemAlloc(_CACHE_SIZE)[1]

    def clear_cache(self, cache):
        driver.cuMemsetD8Async(cache, 0, _CACHE_SIZE, 0)


triton_driver.set_active(Driver())
