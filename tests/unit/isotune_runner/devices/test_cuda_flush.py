from unittest import mock

from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda import backend as cuda


def test_a_flush_has_ended_before_a_wall_clock_can_start():
    driver = mock.Mock()
    with mock.patch.multiple(cuda, checked=lambda _: 1, Timer=mock.Mock(), CudaBuffer=mock.Mock()):
        cuda.CudaDevice(driver, 0, DeviceInfo("cuda", "GPU-0", "any")).flush_cache()
    assert [call[0] for call in driver.method_calls[-2:]] == ["cuMemsetD8Async", "cuCtxSynchronize"]
