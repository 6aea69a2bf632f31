import dataclasses

import numpy as np
import pytest

from isotune.schema.trial import Outcome
from isotune_runner.build.cc import compile_library
from isotune_runner.build.program import Launch, Program
from isotune_runner.errors import Unavailable
from tests.support.device_contract import process_facts, suite
from tests.support.device_contract.bench import Bench


def program_of(source, *options):
    return Program(compile_library({"f.c": source.encode()}, options), (Launch("f", ("x",)),))


def answer(bench, program):
    return int(bench.run(program, x=np.zeros(1, np.int64)).arrays["x"][0])


class TestCpu(suite.DeviceContract):
    kind = "cpu"

    def test_every_thread_is_pinned(self, bench):
        affinities = bench.call(process_facts.thread_affinities)
        assert {tuple(each) for each in affinities} == {bench.info.cores}

    def test_a_core_that_is_not_ours_is_refused(self, info):
        with pytest.raises(Unavailable, match=r"device\.cores"):
            Bench(dataclasses.replace(info, cores=(*info.cores, 100_000)))

    def test_buffers_are_aligned(self, bench):
        program = program_of("void f(long *x) { *x = (long)x; }")
        for length in range(1, 9):
            address = bench.run(program, x=np.zeros(length, np.int64)).arrays["x"][0]
            assert address and address % 128 == 0

    def test_libraries_neither_leak_nor_alias(self, bench):
        source = "static long calls; void f(long *x) { *x = VALUE + calls++; }"
        programs = [program_of(source, f"-DVALUE={value}") for value in (10, 20)]
        before = bench.call(process_facts.open_files_and_mappings)
        assert [answer(bench, program) for program in programs * 100] == [10, 20] * 100
        assert bench.call(process_facts.open_files_and_mappings) == before

    def test_a_library_that_will_not_unload_is_not_run_again(self, bench):
        assert answer(bench, program_of("void f(long *x) { *x = 1; }", "-Wl,-z,nodelete")) == 1
        assert answer(bench, program_of("void f(long *x) { *x = 2; }")) == 2

    def test_openmp_threads_outlive_their_library(self, bench):
        source = """void f(long *x) {
            #pragma omp parallel num_threads(2)
            __atomic_add_fetch(x, 1, __ATOMIC_SEQ_CST);
        }"""
        program = program_of(source, "-fopenmp")
        assert [answer(bench, program) for _ in range(20)] == [2] * 20

    def test_an_undefined_symbol_is_named(self, bench):
        program = program_of("void nowhere(void); void f(void) { nowhere(); }")
        self.expect(bench, program, Outcome.BUILD_FAILED, "undefined symbol: nowhere")
