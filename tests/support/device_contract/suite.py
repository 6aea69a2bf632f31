"""The contract's tests. A subclass sets `kind`, and may override the `environment` fixture."""

import contextlib
import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from isotune.schema.trial import Outcome
from isotune_runner.build.program import Launch, Program
from isotune_runner.check.guard_zone import GuardedBuffer
from isotune_runner.check.problem import GUARD_ZONE
from tests.support.device_contract import bench as remote
from tests.support.device_contract import watching
from tests.support.device_contract.bench import LENGTH, Bench, Failed, discover, over_elements
from tests.support.device_contract.fresh_process import Died


class DeviceContract:
    kind = None

    @pytest.fixture(scope="class")
    @classmethod
    def environment(cls):
        return {}

    @pytest.fixture(scope="class")
    @classmethod
    def info(cls, environment):
        best = discover(cls.kind, environment)[0]
        if best.on_host:
            return dataclasses.replace(best, id="renamed by the runner", cores=best.cores[-1:])
        return best

    @pytest.fixture(scope="class")
    @classmethod
    def bench(cls, info, environment):
        """Shared, so every test after a failure also shows that the device outlived it."""
        with Bench(info, environment) as bench:
            yield bench

    def test_devices_are_described_alike_in_every_process(self, environment):
        found = discover(self.kind, environment)
        assert found == discover(self.kind, environment)
        assert len({each.id for each in found}) == len(found) > 0
        for each in found:
            assert each.kind == self.kind and each.id and each.model, each
            assert each.on_host == bool(each.cores), each

    def test_arrays_of_any_type_and_layout_come_back_unchanged(self, bench):
        arrays = {
            "odd": np.arange(7, dtype=np.uint8),
            "half": np.linspace(-1, 1, 15, dtype=np.float16).reshape(3, 5),
            "transposed": np.arange(12.0).reshape(3, 4).T,
            "scalar": np.array(5, np.int64),
            "empty": np.zeros((0, 3), np.float32),
            "large": np.arange(2**21, dtype=np.int32),
        }
        ran = bench.run(bench.program(), **arrays)
        for name, array in arrays.items():
            assert_array_equal(ran.arrays[name], array, strict=True)

    def test_a_copy_that_does_not_fit_is_refused(self, bench):
        too_long_in, too_long_out, strided = bench.call(_bad_copies)
        assert "larger than its buffer" in too_long_in
        assert "larger than its buffer" in too_long_out
        assert "contiguous" in strided

    def test_launches_run_in_order_through_scratch(self, bench):
        x, y = np.random.default_rng(0).random((2, LENGTH), np.float32)
        program = bench.program(
            over_elements("subtract", "x", "y", "between"),
            over_elements("increment", "between"),
            over_elements("subtract", "y", "between", "out"),
            scratch={"between": x.nbytes},
        )
        ran = bench.run(program, x=x, y=y, out=np.full_like(x, np.nan))
        assert_array_equal(ran.arrays["out"], y - (x - y + 1))
        assert_array_equal(ran.arrays["x"], x)

    def test_every_launch_runs_once_a_repeat(self, bench):
        twice = bench.program(*[over_elements("increment", "x")] * 2)
        ran = bench.run(twice, repeats=150, x=np.zeros(LENGTH, np.float32))
        assert_array_equal(ran.arrays["x"], 300)

    def test_more_arguments_than_registers_arrive_in_order(self, bench):
        inputs = {f"in{n}": np.array([10 * n], np.int32) for n in range(9)}
        program = bench.program(Launch("gather", ("out", *inputs)))
        ran = bench.run(program, out=np.zeros(9, np.int32), **inputs)
        assert_array_equal(ran.arrays["out"], 10 * np.arange(9))

    def test_scalars_of_every_width_arrive(self, bench):
        values = np.int8(-3), np.float32(2.5), np.int64(2**40), np.float64(0.1), np.uint16(60000)
        scalars = {f"s{n}": value.tobytes() for n, value in enumerate(values)}
        program = bench.program(Launch("scalars", ("out", *scalars)))
        ran = bench.run(dataclasses.replace(program, scalars=scalars), out=np.zeros(5))
        assert ran.arrays["out"].tolist() == [-3, 2.5, 2**40, 0.1, 60000]

    def test_a_copy_may_start_within_a_buffer(self, bench):
        assert bench.call(_offset_copies) == [1, 2, 7, 8]

    def test_a_kernel_gets_the_bytes_between_the_guard_zones(self, bench):
        program = bench.program(over_elements("increment", "x"))
        total, untouched, touched = bench.call(_guarded_run, program)
        assert (total, untouched) == (LENGTH, None)
        assert touched == "ahead of its start, as far as 4 bytes before it"

    def test_time_is_in_seconds_and_covers_the_work(self, bench):
        # No load on the machine can break either bound: a step is four operations that depend on
        # each other, and the device's interval lies within the call.
        steps = 2_000_000
        program = bench.program(Launch("churn", ("steps",)))
        ran = bench.run(program, steps=np.array([steps], np.uint32))
        assert steps * 1e-10 < ran.seconds < 1.1 * ran.seconds_of_call, ran

    def test_a_bad_binary_fails_to_build(self, bench):
        self.expect(bench, Program(b"no program", (Launch("f", ()),)), Outcome.BUILD_FAILED)

    def test_a_missing_kernel_is_named(self, bench):
        program = bench.program(over_elements("absent", "x"))
        self.expect(bench, program, Outcome.LAUNCH_FAILED, "absent: the program has no kernel")

    def test_too_much_scratch_is_out_of_memory(self, bench):
        self.expect(bench, bench.program(scratch={"vast": 2**50}), Outcome.OUT_OF_MEMORY)

    def test_a_stray_write_ends_or_spoils_only_its_own_process(self, bench, info, environment):
        _need_two_contexts(info)
        with Bench(info, environment) as doomed:
            try:
                failed = doomed.attempt(bench.program(Launch("stray", ("x",))), x=np.zeros(1))
            except Died:
                assert info.on_host
            else:
                assert (failed.outcome, failed.spoils_process) == (Outcome.CRASHED, True), failed
                doomed.close_device()
        ran = bench.run(bench.program(over_elements("increment", "x")), x=np.ones(LENGTH, "f"))
        assert_array_equal(ran.arrays["x"], 2)

    @staticmethod
    def expect(bench, program, outcome, text=""):
        failed = bench.attempt(program, x=np.zeros(LENGTH, np.float32))
        assert isinstance(failed, Failed), failed
        assert failed.outcome is outcome and text in failed.message, failed
        assert not failed.spoils_process, failed


class GridContract(DeviceContract):
    """More, for devices that run grids of blocks."""

    def test_all_six_extents_reach_the_kernel(self, bench):
        program = bench.program(Launch("geometry", ("out",), grid=(7, 6, 5), block=(4, 3, 2)))
        ran = bench.run(program, out=np.zeros(6, np.int32))
        assert_array_equal(ran.arrays["out"], [7, 6, 5, 4, 3, 2])

    def test_all_of_the_shared_memory_can_be_used(self, bench):
        size = bench.info.max_shared_memory_per_block
        x = np.arange(size // 4, dtype=np.int32)
        # The smaller launch comes last: it must not lower the limit for the first.
        program = bench.program(
            Launch("reverse", ("x", "all"), block=(64, 1, 1), shared_memory=size),
            Launch("reverse", ("x", "one"), block=(64, 1, 1), shared_memory=4),
        )
        ran = bench.run(program, x=x, all=np.array([x.size], np.int32), one=np.ones(1, np.int32))
        assert_array_equal(ran.arrays["x"], x[::-1])

    @pytest.mark.parametrize(
        ("change", "text"),
        [
            ({"block": (1024, 1024, 1)}, "a block of 1048576 threads exceeds"),
            ({"grid": (0, 1, 1)}, "out of range"),
            ({"grid": (2**32, 1, 1)}, "out of range"),
            ({"shared_memory": 2**30}, "bytes of shared memory"),
            ({"kernel": "subtract"}, "takes 3 arguments, and was given 1"),
            ({"arguments": ("x", "x")}, "takes 1 arguments, and was given 2"),
        ],
    )
    def test_an_impossible_launch_is_explained(self, bench, change, text):
        launch = dataclasses.replace(over_elements("increment", "x"), **change)
        self.expect(bench, bench.program(launch), Outcome.LAUNCH_FAILED, text)

    def test_a_scalar_of_the_wrong_width_is_refused(self, bench):
        program = bench.program(Launch("scalars", ("x", *["word"] * 5)))
        program = dataclasses.replace(program, scalars={"word": bytes(4)})
        self.expect(bench, program, Outcome.LAUNCH_FAILED, "can't launch scalars")

    def test_a_launch_that_the_driver_refuses_is_named(self, bench):
        program = bench.program(
            over_elements("increment", "x"), over_elements("increment_bounded", "x")
        )
        self.expect(bench, program, Outcome.LAUNCH_FAILED, "can't launch increment_bounded")


class CudaContract(GridContract):
    kind = "cuda"

    def test_the_gpu_is_identified(self, info):
        assert info.id.startswith(("GPU-", "MIG-")) and len(info.id) == 40, info
        assert info.driver and info.warp_size == 32, info
        assert info.max_shared_memory_per_block > 48 * 1024, info

    def test_a_cubin_for_another_architecture_is_refused(self, bench):
        other = "sm_80" if bench.info.architecture == "sm_90a" else "sm_90"
        program = Program(remote.kernels("cuda", other), (over_elements("increment", "x"),))
        failed = bench.attempt(program, x=np.zeros(LENGTH, np.float32))
        assert "NO_BINARY_FOR_GPU" in failed.message and not failed.spoils_process, failed

    def test_the_timer_has_a_tick_of_at_most_some_microseconds(self, bench):
        assert 0 < bench.call(watching.tick) < 5e-6

    def test_held_launches_beyond_the_queues_length_all_run(self, bench):
        seconds, count = bench.call(watching.time_increments, bench.info, [1, 3000, 1])
        assert count == 3002 and 0 < seconds[2] < seconds[1], seconds

    def test_a_refused_launch_lets_go_of_the_stream(self, bench):
        assert "can't launch increment" in bench.call(watching.refusal_behind_a_hold, bench.info)
        assert bench.call(watching.time_increments, bench.info, [1, 2])[1] == 3

    def test_flushing_the_cache_changes_no_buffer(self, bench):
        assert bench.call(watching.time_increments, bench.info, [1, 1], True)[1] == 2


class CudaFaultContract:
    """Apart from the rest, whose shared bench would hold a GPU in exclusive-process mode."""

    @pytest.fixture
    def environment(self):
        return {}

    def test_a_fault_stays_with_the_process(self, environment):
        with Bench(discover("cuda", environment)[0], environment) as bench:
            for kernel in ("stray", "increment"):
                failed = bench.attempt(bench.program(Launch(kernel, ("x",))), x=np.zeros(1))
                assert "ILLEGAL_ADDRESS" in failed.message and failed.spoils_process, failed


class GuardContract:
    """Apart from the rest, whose shared bench would be a stranger. It needs a GPU to itself."""

    @pytest.fixture
    def environment(self):
        return {}

    def test_the_guard_tells_our_own_work_from_an_intruders(self, environment):
        info = discover("cuda", environment)[0]
        with Bench(info, environment, guarded=True) as bench:
            seen, findings = bench.call(watching.stretch, info)
            assert (seen, findings.unverified) == (None, ""), findings
            assert "gap" in findings.evidence["checks"], findings
            assert "referenceDrift" in findings.evidence, findings
            _need_two_contexts(info)
            with watching.intruder(info, environment):
                seen, findings = bench.call(watching.stretch, info)
                assert seen and bench.call(watching.look), findings
                assert findings.evidence["longestGapMicroseconds"] > 500, findings
            assert bench.call(watching.becomes_quiet)


def _need_two_contexts(info):
    if info.exclusive:
        pytest.skip("the GPU is in exclusive-process mode")


def _guarded_run(program):
    values = np.zeros(LENGTH, np.float32)
    with contextlib.closing(GuardedBuffer(remote.device, "x", values.nbytes, GUARD_ZONE)) as buffer:
        buffer.arm()
        buffer.memory.write(values)
        with contextlib.closing(remote.device.load(program, {"x": buffer.memory})) as executable:
            executable.run(1)
        buffer.memory.read(values)
        untouched = buffer.stray_write()
        buffer.memory.write(values[:1], -4)
        return values.sum(), untouched, buffer.stray_write()


def _offset_copies():
    buffer, found = remote.device.allocate(5), np.zeros(4, np.uint8)
    buffer.write(np.arange(5, dtype=np.uint8))
    buffer.write(np.array([7, 8], np.uint8), 3)
    buffer.read(found, 1)
    buffer.close()
    return found.tolist()


def _bad_copies():
    buffer = remote.device.allocate(16)
    messages = []
    for copy, array in [
        (buffer.write, np.zeros(3)),
        (buffer.read, np.zeros(3)),
        (buffer.read, np.zeros(4)[::2]),
    ]:
        try:
            copy(array)
        except ValueError as error:
            messages.append(str(error))
    buffer.close()
    return messages
