"""One kernel of any length, as a program for isotune's timer and as a module for MetaSchedule's."""

import os
import pickle
import struct
from pathlib import Path
from typing import Any

import numpy as np

from isotune_runner.build.cc import compile_library
from isotune_runner.build.program import Launch, Program
from isotune_runner.check.problem import Argument, Problem

# A chain of dependent multiplications, so that its time is proportional to its steps. The second
# function is how TVM calls it: each value is 16 bytes, of which an integer takes the last 8.
_SOURCE = b"""
__attribute__((noinline, aligned(64))) void spin(unsigned long *out, const long *steps) {
  unsigned long state = 1;
  for (long left = *steps; left; left--) state = (state ^ (state >> 9)) * 6364136223846793005UL;
  *out = state;
}

int __tvm_ffi_main(void *self, const long *arguments, int count, void *result) {
  static unsigned long out;
  spin(&out, &arguments[1]);
  return 0;
}
"""


class Kernel:
    def __init__(self, folder: Path) -> None:
        self._binary = compile_library({"spin.c": _SOURCE})
        self.library, self.problem_file = folder / "spin.so", folder / "problem"
        self.library.write_bytes(self._binary)
        problem = Problem((Argument("out", np.zeros(1, np.uint64)),), "Nothing")
        self.problem_file.write_bytes(pickle.dumps(problem))

    def program(self, steps: int) -> Program:
        launch = Launch("spin", ("out", "steps"))
        return Program(self._binary, (launch,), scalars={"steps": struct.pack("l", steps)})


def time_with_metaschedule(library: Path, steps: int, core: int) -> float:
    """What its `LocalRunner` calls, with its default settings. Call it in a process of its own."""
    import tvm
    from tvm.s_tir.meta_schedule.runner import EvaluatorConfig
    from tvm.s_tir.meta_schedule.runner.utils import run_evaluator_common

    os.sched_setaffinity(0, [core])
    module = tvm.runtime.load_module(str(library))
    arguments: Any = [[steps]]
    [seconds] = run_evaluator_common(module, tvm.cpu(), EvaluatorConfig(), arguments)
    return float(seconds)
