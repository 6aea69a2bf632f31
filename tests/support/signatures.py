"""Builds an empty kernel with given parameters, for given arguments, and launches nothing."""

import functools
import re
from dataclasses import replace

from isotune.schema.run import TuningRun
from isotune_runner.devices import backend
from isotune_runner.errors import CandidateError
from isotune_runner.workloads.kernel import c_program, cuda_program, opencl_program
from isotune_runner.workloads.kernel.configuration import Configuration
from tests.support.kernel_manifests import array, kernel, scalar

STARTS = {"c": "void", "c++": "void", "cuda": "__global__ void", "opencl": "__kernel void"}
TYPES = """
typedef float real; typedef double wide; typedef struct { float a; int b; } pair;
#ifndef __OPENCL_VERSION__
typedef unsigned short ushort; typedef unsigned char uchar; typedef unsigned int uint;
#endif
"""


@functools.cache
def _opencl():
    return backend("opencl").open_device(backend("opencl").build_target(None))


def refusal(folder, language, *pairs, before="", symbol=None, **fields):
    """Each pair is a parameter's type and an argument: an array's dtype, or (value, dtype)."""
    given = [
        array(f"x{n}", dtype=each) if isinstance(each, str) else scalar(f"x{n}", *each)
        for n, (_, each) in enumerate(pairs)
    ]
    given[0] |= {"symbol": symbol} if symbol else {}
    taken = [each if "{}" in each else each + " {}" for each, _ in pairs]
    taken = ", ".join(each.format(f"x{n}") for n, each in enumerate(taken))
    if language == "opencl":
        taken = re.sub(r"([\w ]+\*)", r"__global \1", taken)
    source = f"{before}\n{TYPES}{STARTS[language]} f({taken}) {{}}"
    if language in ("cuda", "opencl"):
        fields |= {"language": language, "grid": [1], "block": [1]}
    elif language == "c++":
        fields["file"] = "k.cc"
    spec = TuningRun.model_validate(kernel(source, *given, **fields)).spec
    configuration = Configuration(spec.workload.kernel, {}, {})
    launches = configuration.launches(baseline=False)
    try:
        if language == "cuda":
            cuda_program.build(configuration, launches, source, folder, "sm_90")
        elif language == "opencl":
            program = opencl_program.build(configuration, launches, source, folder)
            scalars = {name: each.tobytes() for name, each in configuration.scalars().items()}
            buffers = {each["name"]: _opencl().allocate(4) for each in given if "shape" in each}
            _opencl().load(replace(program, scalars=scalars), buffers).close()
        else:
            c_program.build(configuration, launches, spec.files)
    except CandidateError as error:
        return str(error)
    return None
