"""Whether the NVIDIA driver can load what NVRTC compiles."""

import ctypes

from isotune.protocol.subcommands import Check
from isotune_runner.build import nvrtc
from isotune_runner.devices import backend
from isotune_runner.errors import CandidateError, Unavailable

_NAME, _WHERE = "versions", "cuda"


def check_versions() -> Check:
    offered = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(offered))
    except OSError:
        return Check(device=_WHERE, name=_NAME, result="Skipped", detail="no NVIDIA driver is here")
    driver = offered.value // 1000, offered.value % 1000 // 10
    said = "the driver supports CUDA {}.{}".format(*driver)
    try:
        compiler = nvrtc.version()
        said += ", and NVRTC is {}.{}".format(*compiler)
        # Cubins load on any driver of their major version, so only PTX would mind the minor.
        if compiler[0] > driver[0]:
            other = ", or install the extra cuda12 instead" if driver[0] == 12 else ""
            return _failed(said, f"upgrade the driver{other}")
        for architecture in sorted({each.architecture for each in backend("cuda").discover()}):
            nvrtc.compile_cubin(
                "#include <cuda_fp16.h>\n__global__ void nothing() {}", architecture
            )
    except Unavailable as error:
        if "shows no GPU" in str(error):
            return Check(device=_WHERE, name=_NAME, result="Skipped", detail=str(error))
        return _failed(said, str(error))
    except CandidateError as error:
        headline = str(error).partition("\n")[0]
        return _failed(f"{said}, but an empty kernel fails: {headline}", nvrtc.INSTALL_ADVICE)
    return Check(device=_WHERE, name=_NAME, result="Passed", detail=said)


def _failed(detail: str, remedy: str) -> Check:
    return Check(device=_WHERE, name=_NAME, result="Failed", detail=detail, remedy=remedy)
