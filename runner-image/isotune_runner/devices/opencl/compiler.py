"""Compiles OpenCL source, and tells what its kernels' parameters are.

A driver gives a parameter's type as it was written, which may be a typedef's name. To learn what
that stands for, a kernel is added whose required work-group size is the number of the type.
"""

import functools
import re
from collections.abc import Collection
from typing import Any

from isotune_runner.build.program import Program
from isotune_runner.devices.signatures import ParameterType

_KEPT = 128
_INTEGERS = [u + name for u in ("", "u") for name in ("char", "short", "int", "long")]
_LANES = ("", "2", "3", "4", "8", "16")
_SPELLINGS = ["", *_INTEGERS, "half", *(real + n for real in ("float", "double") for n in _LANES)]
_BUILT_IN = re.compile(r"void|half\d+|u?(char|short|int|long)\d+|image\w+_t|sampler_t")
_NUMBER = """

#undef float
#undef double
#define ISOTUNE_IS(a, b, number) __builtin_types_compatible_p(a, b) * number
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define ISOTUNE_IS_WIDE ISOTUNE_IS
#else
#define ISOTUNE_IS_WIDE(a, b, number) 0
#endif
#define ISOTUNE_NUMBER(a) 1 + """ + " + ".join(
    f"ISOTUNE_IS{'_WIDE' * ('double' in name)}(a, {name}, {number})"
    for number, name in enumerate(_SPELLINGS)
    if name
)


class Compiler:
    def __init__(self, cl: Any) -> None:
        self._cl = cl
        # Those of the last candidate, which as a rule are the next one's, and save it a build.
        self._typedefs: set[str] = set()
        # One source may serve many problems.
        self._built = functools.lru_cache(_KEPT)(self._build)

    def build(self, program: Program, queue: Any) -> tuple[Any, dict[str, list[ParameterType]]]:
        """With the parameters of each kernel that is launched. Raises pyopencl's errors."""
        asked = self._typedefs
        if not (probed := self._probed(program, queue, asked)):
            asked = set()
        built = probed or self._compile(program, queue, "")
        launched = {each.kernel for each in program.launches} & {*built.kernel_names.split(";")}
        written = {name: self._written(built, name) for name in launched if program.types}
        named = {each.spelling for taken in written.values() for each in taken if not each.dtype}
        self._typedefs = {n for n in named if n.isidentifier() and not _BUILT_IN.fullmatch(n)}
        if not self._typedefs <= asked:
            probed = self._probed(program, queue, self._typedefs)
        meant = {name: self._meaning(probed, queue, name) for name in self._typedefs if probed}
        return built, {
            name: [ParameterType(meant.get(e.spelling) or e.spelling, e.is_pointer) for e in taken]
            for name, taken in written.items()
        }

    def _compile(self, program: Program, queue: Any, more: str) -> Any:
        return self._built(queue, program.binary.decode(errors="replace") + more, *program.options)

    def _build(self, queue: Any, source: str, *options: str) -> Any:
        built = self._cl.Program(queue.context, source)
        built.build(options=[*options, "-cl-kernel-arg-info"], cache_dir=False)
        return built

    def _probed(self, program: Program, queue: Any, typedefs: Collection[str]) -> Any:
        kernels = "".join(
            f"\n__kernel __attribute__((reqd_work_group_size(ISOTUNE_NUMBER({name}), 1, 1))) "
            f"void isotune_{name}(void) {{}}"
            for name in sorted(typedefs)
        )
        try:
            return self._compile(program, queue, _NUMBER + kernels) if typedefs else None
        except self._cl.Error:  # This source lacks one of them, or has a fault of its own.
            return None

    def _written(self, built: Any, name: str) -> list[ParameterType]:
        cl, kernel = self._cl, self._cl.Kernel(built, name)
        return [
            ParameterType(
                kernel.get_arg_info(place, cl.kernel_arg_info.TYPE_NAME).rstrip("* "),
                kernel.get_arg_info(place, cl.kernel_arg_info.ADDRESS_QUALIFIER)
                != cl.kernel_arg_address_qualifier.PRIVATE,
            )
            for place in range(kernel.num_args)
        ]

    def _meaning(self, probed: Any, queue: Any, typedef: str) -> str:
        size = self._cl.Kernel(probed, f"isotune_{typedef}").get_work_group_info(
            self._cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, queue.device
        )
        return _SPELLINGS[int(size[0]) - 1]
