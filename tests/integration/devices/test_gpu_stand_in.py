"""The stand-in's strictness fires. Without that, passing on it would show little."""

import pytest

from tests.support.device_contract.fresh_process import FreshProcess
from tests.support.gpu_driver import misuse


@pytest.fixture(scope="module")
def stand_in(make_stand_in):
    return make_stand_in()


@pytest.fixture(scope="module")
def process(stand_in):
    with FreshProcess(stand_in.environment) as process:
        yield process


def test_right_use_is_accepted(process, stand_in):
    before = stand_in.read()[0]
    assert process.call(misuse.status_of, misuse.nothing_wrong) == "CUDA_SUCCESS"
    after = stand_in.read()[0]
    assert (after.refusals, after.launches) == (before.refusals, before.launches + 1)


def test_nothing_works_before_cuinit(process):
    assert process.call(misuse.status_of, misuse.no_init) == "NOT_INITIALIZED"


@pytest.mark.parametrize(
    ("case", "status", "reason"),
    [
        (misuse.fork_after_init, "NOT_INITIALIZED", "forked after cuInit"),
        (misuse.no_context, "INVALID_CONTEXT", "has no context"),
        (misuse.context_of_another_thread, "INVALID_CONTEXT", "has no context"),
        (misuse.released_context, "CONTEXT_IS_DESTROYED", "was released"),
        (misuse.double_free, "INVALID_VALUE", "is no allocation"),
        (misuse.copy_past_the_end, "INVALID_VALUE", "lie in no allocation"),
        (misuse.freed_argument, "ILLEGAL_ADDRESS", "pointer into no allocation"),
        (misuse.host_argument, "ILLEGAL_ADDRESS", "pointer into no allocation"),
        (misuse.argument_on_another_gpu, "ILLEGAL_ADDRESS", "pointer into no allocation"),
        (misuse.more_threads_than_elements, "ILLEGAL_ADDRESS", "out of bounds"),
        (misuse.carrying_on_after_a_fault, "ILLEGAL_ADDRESS", "pointer into no allocation"),
        (misuse.source_as_image, "INVALID_IMAGE", "not a cubin"),
        (misuse.host_library_as_image, "INVALID_IMAGE", "not a cubin"),
        (misuse.another_architecture, "NO_BINARY_FOR_GPU", "sm_80 on sm_90"),
        (misuse.prefix_of_a_kernels_name, "NOT_FOUND", "no kernel incr"),
        (misuse.unloaded_module, "INVALID_HANDLE", "is no function"),
        (misuse.too_many_threads, "INVALID_VALUE", "2048 threads"),
        (misuse.too_deep_a_block, "INVALID_VALUE", "block is out of range on axis 2"),
        (misuse.too_tall_a_grid, "INVALID_VALUE", "grid is out of range on axis 1"),
        (misuse.shared_memory_without_opting_in, "INVALID_VALUE", "only 49152 dynamic"),
        (misuse.opting_in_beside_static_shared_memory, "INVALID_VALUE", "+ 400 shared"),
        (misuse.uneven_cluster, "INVALID_CLUSTER_SIZE", "don't fill axis 0"),
        (misuse.too_large_a_cooperative_grid, "COOPERATIVE_LAUNCH_TOO_LARGE", "fit at once"),
        (misuse.too_wide_a_box, "INVALID_VALUE", "box is out of range"),
        (misuse.too_few_arguments, "INVALID_VALUE", "lacks argument 2"),
        (misuse.no_twin, "NOT_SUPPORTED", "no twin of lone"),
        (misuse.twin_of_another_signature, "NOT_SUPPORTED", "takes 2 parameters, and its twin 1"),
        (misuse.reading_events_without_waiting, "NOT_READY", "not waited for"),
        (misuse.waiting_for_a_held_stream, "CUDA_SUCCESS", "call waits for a stream"),
        (misuse.first_launch_behind_a_hold, "CUDA_SUCCESS", "first launch"),
        (misuse.overfilling_a_held_queue, "CUDA_SUCCESS", "full queue"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_misuse_is_refused_and_recorded(process, stand_in, case, status, reason):
    before = stand_in.read()[0].refusals
    assert process.call(misuse.status_of, case) == status
    gpu = stand_in.read()[0]
    assert gpu.refusals == before + 1
    assert reason in gpu.last_refusal
