"""Complex and float8 arguments, and a dtype that is a parameter."""

import pytest

from tests.support.kernel_manifests import array, kernel, output, scalar

TYPEDEFS = "typedef float float32; typedef double float64; typedef int int32;\n"
TRIPLE = """void f(T* out, const T* xs, T by) {
  for (int i = 0; i < 64; i++) out[i] = (THROUGH)(by * xs[i]);
}"""


def triple(**more):
    return kernel(
        TYPEDEFS + TRIPLE,
        output(dtype="{T}", **more),
        array("xs", dtype="{T}"),
        scalar("by", 3, "{T}"),
        values={"T": ["float32", "float64", "int32"], "THROUGH": ["double", "float"]},
    )


@pytest.mark.parametrize("given", [{"expect": "by * xs"}, {}])
def test_each_dtype_has_its_own_answers_and_tolerance(rig, given):
    rig.start(triple(**given))
    assert rig.outcomes(T=["float64", "float32", "int32"]) == ["Measured"] * 3
    assert rig.attempt(T="float32", THROUGH="float").outcome == "Measured"
    assert rig.attempt(T="float64", THROUGH="float").outcome == "WrongResult"
    warned = any("the arguments depend on T," in each for each in rig.executor.warnings)
    assert warned == (not given)
