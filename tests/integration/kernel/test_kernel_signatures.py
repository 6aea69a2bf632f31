"""Arguments are held against each kernel's signature, by the real compilers."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.support import signatures
from tests.support.kernel_manifests import kernel, output, scalar
from tests.support.signatures import STARTS

STRICT = ["-Wall", "-Wextra", "-Wno-unused-parameter", "-pedantic", "-Wcast-align", "-Werror"]


@pytest.fixture(scope="module")
def refusal(tmp_path_factory):
    """In another process, since an OpenCL driver pins its own and does not survive a fork."""
    folder = tmp_path_factory.mktemp("signatures")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda *given, **more: pool.submit(
            signatures.refusal, folder, *given, **more
        ).result()


MEANT = [
    *[("const real*", "float32"), ("void*", "float64"), ("pair*", "int64"), ("uchar*", "float32")],
    *[("ushort*", "float16"), ("short*", "bfloat16"), ("uint*", "float32"), ("int*", "int8")],
    *[("uint*", "int32"), ("float*", "complex64"), ("uchar*", "float8_e5m2"), ("char*", "bool")],
    *[("real", (2, "float32")), ("uint", (2, "int32")), ("ushort", (2, "bfloat16"))],
]
ON_GPUS = [("float4*", "float32"), ("float4*", "float16"), ("int4*", "float32")]
ON_GPUS += [("double2*", "complex128"), ("float2", ("1j", "complex64")), ("half*", "uint16")]
ON_HOSTS = [("long", (2, "int32")), ("int", (2, "int64")), ("double", (2, "float32"))]
ON_HOSTS += [("float", (0.1, "float64")), ("float {}[][8]", "float32"), ("bool", (1, "bool"))]


@pytest.mark.parametrize(
    ("language", "more", "fields"),
    [
        (
            "c",
            [
                *ON_HOSTS,
                ("float _Complex", ("1j", "complex64")),
                ("double _Complex", (1, "float64")),
            ],
            {"before": "#include <stdbool.h>", "compilerOptions": STRICT},
        ),
        (
            "c++",
            [
                *ON_HOSTS,
                ("std::complex<float>", (1, "complex64")),
                ("const float&", (1, "float32")),
            ],
            {"before": "#include <complex>", "compilerOptions": STRICT},
        ),
        ("c++", [], {"before": "void f() {}"}),
        ("opencl", ON_GPUS, {}),
        (
            "cuda",
            [*ON_GPUS, ("__nv_fp8_e4m3*", "float8_e4m3fn"), ("__nv_fp8_e5m2", (1, "float8_e5m2"))],
            {"before": "#include <cuda_fp8.h>", "compilerOptions": ["-std=c++11"]},
        ),
        ("cuda", [], {"compilerOptions": ["-std=c++03"]}),
        ("cuda", [], {"before": "#define bool int\n#define float2 int"}),
        ("cuda", [("__half*", "float16")], {"before": "typedef unsigned short __half;"}),
    ],
)
def test_what_may_be_meant_is_let_through(refusal, language, more, fields):
    assert refusal(language, *MEANT, *more, **fields) is None


@pytest.mark.parametrize("language", STARTS)
@pytest.mark.parametrize(
    ("taken", "given", "said"),
    [
        ("real", (2, "int32"), "is a float, and x1 is int32; give x1 dtype: float32"),
        ("int", (2, "float32"), "is an int, and x1 is float32; give x1 dtype: int32"),
        (
            "const wide*",
            "float32",
            "a double*, and x1 is an array of float32; give x1 dtype: float64",
        ),
        ("int*", "int64", "x1 dtype: int32"),
        ("double", "float64", "x1"),
        ("float*", (7, "int64"), "x1"),
    ],
)
def test_a_mismatch_names_the_argument(refusal, language, taken, given, said):
    assert said in refusal(language, ("float*", "float32"), (taken, given)).splitlines()[0]


@pytest.mark.parametrize(
    ("language", "taken", "given", "fields"),
    [
        ("c", "double {}[4][4][4]", "float32", {}),
        ("c", "float*", "int32", {"compilerOptions": ["-w"]}),
        ("c", "float*", "int32", {"compilerOptions": ["--no-warnings", "-Werror"]}),
        ("c", "float*", "int32", {"compilerOptions": ["-fno-diagnostics-show-option"]}),
        ("c", "float*", "int32", {"compilerOptions": ["-fmessage-length=40"]}),
        ("c", "float*", "float16", {"compilerOptions": STRICT}),
        ("c", "double _Complex*", "complex64", {}),
        ("c", "float", ("1j", "complex64"), {}),
        ("c", "float", (1, "bfloat16"), {}),
        ("c", "int", (2**40, "int64"), {}),
        (
            "c++",
            "const double {}[4][4]",
            "float32",
            {"compilerOptions": ["-fvisibility=hidden", "-s"]},
        ),
        ("c++", "C<double>*", "complex64", {"before": "template <class T> struct C { T a, b; };"}),
        ("opencl", "double2*", "complex64", {}),
        ("opencl", "long", (1, "int32"), {}),
        ("cuda", "__nv_fp8_e4m3*", "float8_e5m2", {"before": "#include <cuda_fp8.h>"}),
    ],
)
def test_so_does_one_that_is_a_languages_own(refusal, language, taken, given, fields):
    assert "give x0 dtype: " in refusal(language, (taken, given), **fields)


def test_an_opencl_scalar_of_another_size_than_its_vector_is_named(refusal):
    assert "check the type and place of x0" in refusal("opencl", ("int4", (1, "int16")))


def test_a_cuda_symbol_has_a_type_too(refusal):
    def copied_to(declaration):
        fields = {"before": f"__constant__ {declaration};", "symbol": "kept"}
        return refusal("cuda", ("float*", "float32"), **fields)

    assert copied_to("float kept[8][8]") is None
    assert "its symbol kept holds int; give x0 dtype: int32" in copied_to("int kept[64]")


def test_a_failed_build_shows_nothing_of_the_probe(refusal):
    before = "void absent(void); void g(void) { absent(); }"
    said = refusal("c", ("float*", "float32"), before=before, compilerOptions=["-Wl,-z,defs"])
    assert (
        "absent" in said.splitlines()[0] and "isotune_any" not in said and "signature" not in said
    )


@pytest.mark.parametrize("language", ["c", "opencl"])
def test_each_candidate_further_launch_and_baseline_is_checked_in_a_run(rig, language):
    start, space = STARTS[language], "__global" * (language == "opencl")
    geometry = {"grid": [1], "block": [1]} if space else {}
    source = f"""typedef LATER later;
    {start} f({space} float* out, float by) {{ *out = by; }}
    {start} g({space} float* out, later by) {{}}
    {start} plain({space} float* out, int by) {{ *out = by; }}"""
    document = kernel(
        source,
        output(shape=[1], expect="by"),
        scalar("by", 2, "float32"),
        language=language,
        then=[{"name": "g"} | geometry],
        baseline={"name": "plain"} | geometry,
        values={"LATER": ["float"]},
        **geometry,
    )
    assert rig.start(document).attempt().outcome == "Measured"
    assert rig.attempt(LATER="int").message.startswith("can't launch g: its parameter 2 is an int")
    assert rig.attempt(baseline=True).message.startswith("can't launch plain: its parameter 2")


def test_a_compiler_that_is_told_to_keep_quiet_still_tells(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "cc -w")
    assert "give x0 dtype: float64" in signatures.refusal(tmp_path, "c", ("double*", "float32"))
