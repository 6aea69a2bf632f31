"""`isotune validate --build`, with the real compilers and no GPU."""

import re
import sys

import pytest

from isotune.protocol.messages import Definition
from isotune.protocol.subcommands import BuildQuery
from isotune.schema.run import TuningRun
from isotune_runner.app.default_build import DefaultBuild
from isotune_runner.errors import WorkloadError
from tests.support import gpu_driver, uv
from tests.support.gpu_cases import features
from tests.support.kernel_manifests import array, kernel, output, scalar
from tests.support.processes import is_gone
from tests.support.runs import COMMAND, REPOSITORY, manifest
from tests.support.shell import Shell

SCALE = """
template <int N>
__global__ void BOUNDS f(float* out, const float* __restrict__ xs, float by, int count) {
  __shared__ volatile float kept[FIXED];
  kept[threadIdx.x] = xs[threadIdx.x];
  out[threadIdx.x] = by * kept[count] * N;
}
"""
HALVES = "#include <cuda_fp16.h>" + SCALE.replace("const float*", "const half*")
# Each thread keeps 128 sums.
HUNGRY = """
__global__ void f(float* out) {
  float sums[128];
  for (int i = 0; i < 128; i++) sums[i] = out[i * blockDim.x + threadIdx.x];
  for (int step = 0; step < out[0]; step++)
    for (int i = 0; i < 128; i++) sums[i] += sums[(i + 1) % 128] * step;
  for (int i = 0; i < 128; i++) out[i * blockDim.x + threadIdx.x] = sums[i];
}
"""
OUT, XS, BY, COUNT = output(), array("xs"), scalar("by", 2, "float32"), scalar("count", 1)


def scale(*arguments, source=SCALE, bounds="", fixed=64, constraints=(), **fields):
    launch = {"name": "f<{T}>", "grid": [1], "block": [64]} | fields
    values = {"T": [4], "BOUNDS": [bounds], "FIXED": [fixed]}
    arguments = arguments or (OUT, XS, BY, COUNT)
    document = kernel(source, *arguments, language="cuda", values=values, **launch)
    document["spec"]["space"]["constraints"] = [*constraints]
    return document


@pytest.fixture
def build(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # Building sets it.

    def build(document, architecture="sm_90"):
        spec = TuningRun.model_validate(document).spec
        definition = Definition.of(spec, spec.files, "cuda")
        query = BuildQuery(definition=definition, architecture=architecture)
        builder = DefaultBuild(query, tmp_path_factory.mktemp("build"))
        report = builder.build(baseline=False)
        return builder.build(baseline=True) if spec.workload.chosen.has_baseline() else report

    return build


@pytest.mark.parametrize(
    "document",
    [
        scale(),
        scale(output(expect="f = lambda v: v * by\n[f(x) for x in xs]"), XS, BY, COUNT),
        scale(OUT, scalar("none", 0, "uint64"), BY, scalar("count", 1, "uint32")),
        scale(sharedMemory="MAX_SHARED_MEMORY - 256"),
        scale(bounds="__cluster_dims__(2)", grid=["SM_COUNT"], cluster=[2]),
        scale(
            source="#define value 1\n#define F 2\n" + SCALE, compilerOptions=["-DP=4"], name="f<T>"
        ),
        scale(OUT, array("xs", dtype="float16"), BY, COUNT, source=HALVES),
        features.struct(),
        features.cluster(),
        features.cooperative([8]),
        features.tensor_map(),
    ],
)
def test_a_right_manifest_builds(build, document):
    assert build(document).device.architecture == "sm_90a"


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (scale(source="any text at all"), r"k\.cu\(1\): error"),
        (scale(name="g"), '"g" is undefined'),
        (scale(source="__device__ void f() {}", name="f"), "__global__"),
        (scale(baseline={"name": "plain", "grid": [1], "block": [1]}), 'baseline.*"plain"'),
        (scale(OUT, XS, BY), "takes 4 arguments, and was given 3"),
        (scale(OUT, XS, BY, scalar("count", 1, "int64")), "takes 4 bytes where count gives 8"),
        (scale(OUT, XS, COUNT, BY), "parameter 3 is a float, and count is int32"),
        (scale(OUT, array("xs", dtype="float16"), BY, COUNT), r"float\*, and xs is an array of"),
        (scale(OUT, scalar("xs", 7, "int64"), BY, COUNT), r"float\*, and xs is int64"),
        (scale(source=HALVES), r"__half\*, and xs is an array of float32"),
        (scale(OUT, {"name": "xs", "struct": ["by", "count"]}, BY, COUNT), "and xs is a struct"),
        (
            scale(
                OUT, array("xs", symbol="c"), BY, COUNT, source="__constant__ float c[4];" + SCALE
            ),
            "xs has 256 bytes; its symbol c holds 16",
        ),
        (scale(block=[64, 32]), "2048 threads exceeds the device's 1024"),
        (scale(block=[1, 1, 65]), "65 threads along z"),
        (scale(grid=[1, 65536]), "65536 blocks along y"),
        (scale(bounds="__launch_bounds__(32)"), "exceeds its __launch_bounds__ of 32"),
        (scale(sharedMemory="MAX_SHARED_MEMORY"), "asks for 232704 bytes of shared memory"),
        (scale(fixed=60000), "too much shared data"),
        (scale(OUT, source=HUNGRY, name="f", block=[1024]), r"1024 threads of \d+ registers"),
        (scale(bounds="__cluster_dims__(2)", grid=[3]), "no multiple of the cluster"),
        (scale(bounds="__cluster_dims__(2)", grid=[4], cluster=[4]), "differs from its __cluster"),
        (scale(grid=[32], cluster=[32]), "a cluster has 1 to 16 blocks"),
        (features.cooperative([9]), "at most 8 fit on each of 132"),
        (features.struct(["offset", "out", "input"]), "takes 40 bytes where given gives 32"),
        (features.tensor_map(box=[4, 3]), r"tensorMap\.box: .*rows have 12 bytes"),
        (features.tensor_map(box=[257, 8]), r"tensorMap\.box: .*from 1 to 256"),
        (features.tensor_map(box=[4, 16], swizzle=32), "more than the swizzle's 32"),
        (features.tensor_map(swizzle=16), r"tensorMap\.swizzle: is 16"),
        (features.tensor_map(strides=[15]), r"tensorMap\.strides: .*multiple of 16 bytes"),
        (features.tensor_map(shape=[7, 10]), "reaches 106 elements, and xs has 96"),
        (scale(output(expect="by * x"), XS, BY, COUNT), r"\[0\]\.expect: x has no .* mean xs\?"),
        (scale(output(expect="np.matmull(xs)"), XS, BY, COUNT), r"mean np\.matmul\?"),
        (scale(output(fill="xs"), XS, BY, COUNT), r"\[0\]\.fill: xs has no value here"),
        (scale(check="all(v > limit for v in out)"), "check: limit has no value"),
        (scale(constraints=["T > MAX_SHARED_MEMORY"]), r"constraints\[0\]"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_fault_is_named(build, document, words):
    with pytest.raises(WorkloadError, match=words):
        build(document)


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (scale(sharedMemory=200_000), "the device has 166912"),
        (scale(grid=[2], cluster=[2]), r"A100 \(sm_80\) has no clusters"),
        (features.hopper_example(), "wgmma needs a Hopper GPU"),
    ],
)
def test_what_suits_hopper_may_not_suit_an_older_gpu(build, document, words):
    build(document)
    with pytest.raises(WorkloadError, match=words):
        build(document, "sm_80")


def test_a_tensor_map_that_is_no_grid_constant_is_doubted(build):
    document = features.tensor_map()
    assert build(document).notes == []
    document["spec"]["files"]["k.cu"] = features.SOURCE.replace("__grid_constant__", "")
    [note] = build(document).notes
    assert "copies the tensor map described" in note


def test_a_parameter_comes_before_the_devices_number_of_that_name(build):
    document = scale(block=["SM_COUNT * 100"])
    document["spec"]["space"]["parameters"].append({"name": "SM_COUNT", "values": [2]})
    assert build(document).parameters["SM_COUNT"] == 2


def test_cute_compiles_as_the_manual_says(build, tmp_path):
    uv.install(sys.executable, "--target", tmp_path, "--no-deps", "nvidia-cutlass==4.2.0.0")
    source = """#include <cute/tensor.hpp>
    __global__ void f(float* out) { cute::fill(cute::make_tensor(out, cute::Int<64>{}), 1.0f); }"""
    options = [f"-I{tmp_path}/cutlass_library/source/include", "-default-device"]
    document = kernel(source, OUT, language="cuda", grid=[1], block=[1], compilerOptions=options)
    assert build(document).device.architecture == "sm_90a"


@pytest.mark.parametrize(
    "name", ["hopper/matmul.yaml", "saxpy-opencl.yaml", "transpose.yaml", "own-function.yaml"]
)
def test_an_example_of_each_language_builds(tmp_path, name):
    printed, _ = Shell(tmp_path)("validate", REPOSITORY / "examples" / name, "--build")
    assert "The default configuration builds for" in printed


@pytest.mark.parametrize(
    ("language", "source", "launch"),
    [
        ("cuda", "__global__ void g(float* out) {}", {"grid": [1], "block": [1]}),
        ("cuda", "__global__ void f(float* out) { no }", {"grid": [1], "block": [1]}),
        ("opencl", "__kernel void g(__global float* out) {}", {"grid": [1], "block": [1]}),
        ("c", "void g(float* out) {}", {}),
        ("c", "void absent(void); void f(float* out) { absent(); }", {}),
    ],
)
def test_a_fault_exits_with_2_and_names_no_temporary_file(tmp_path, language, source, launch):
    shell = Shell(tmp_path)
    file = shell.write(kernel(source, OUT, language=language, **launch))
    shell("validate", file)
    printed, said = shell("validate", file, "--build", code=2)
    assert said.startswith(
        "run.yaml: kernel: spec.workload.kernel: the default configuration fails"
    )
    assert str(tmp_path) not in said and "files/" not in said
    assert printed == ""


@pytest.mark.parametrize(
    ("does", "limit", "words"),
    [
        ("sleep 600", "4s", "took longer than measurement.buildTimeout (4 s) to build"),
        ("kill -SEGV $PPID", "60s", "fails: the builder was killed (Segmentation fault)"),
    ],
)
def test_a_compiler_that_hangs_or_crashes_is_named_and_ended(tmp_path, does, limit, words):
    shell, compiler = Shell(tmp_path), tmp_path / "cc"
    compiler.write_text(f"#!/bin/sh\necho $$ > {tmp_path}/pid\n{does}\n")
    compiler.chmod(0o755)
    shell.environment["CC"] = str(compiler)
    document = kernel("void f(float* out) {}", OUT, language="c")
    document["spec"]["measurement"] = {"buildTimeout": limit}
    _, said = shell("validate", shell.write(document), "--build", code=2)
    assert f"spec.workload.kernel: the default configuration {words}" in said
    assert is_gone(int((tmp_path / "pid").read_text()))
    assert not [*tmp_path.glob("isotune-*")]


def test_the_architecture_is_this_machines_unless_one_is_named(tmp_path, gpu_libraries):
    shell = Shell(tmp_path)
    state = gpu_driver.create_state(
        tmp_path / "gpus", [gpu_driver.Gpu.numbered(0, capability=(8, 6))]
    )
    shell.environment |= gpu_driver.environment(gpu_libraries, state) | {
        "CUDA_VISIBLE_DEVICES": "0"
    }
    file = shell.write(scale())
    assert shell.json("validate", file, "--build")["build"]["device"]["architecture"] == "sm_86"
    assert shell.json("validate", file, "--build", "--arch", "sm_89")["build"]["device"] == {
        "kind": "cuda",
        "model": "L40S",
        "architecture": "sm_89",
        "smCount": 142,
        "maxSharedMemory": 101376,
    }
    assert gpu_driver.read_state(state)[0].contexts == ()


def test_a_misused_flag_is_explained(tmp_path):
    shell = Shell(tmp_path)
    file = shell.write(scale())
    assert "applies to --build" in shell("validate", file, "--arch", "sm_90", code=2)[1]
    said = shell("validate", file, "--build", "--arch", "h100", code=2)[1]
    assert re.search("--arch: 'h100' is not known; give one of .*sm_90", said)
    printed, _ = shell("validate", shell.write(manifest(workload=COMMAND)), "--build")
    assert "Nothing was built" in printed
