"""How a parameter reaches a kernel's source."""

import pytest

from tests.support.kernel_manifests import array, kernel, output

LANGUAGES = {
    "c": ("void", "", "for (int i = 0; i < 64; i++)", {}),
    "opencl": (
        "__kernel void",
        "__global",
        "int i = get_global_id(0);",
        {"grid": [1], "block": [64]},
    ),
    "cuda": ("__global__ void", "", "int i = threadIdx.x;", {"grid": [1], "block": [64]}),
}


def increment(language, *parameters, before="", step="1", **fields):
    start, space, loop, geometry = LANGUAGES[language]
    source = f"{before}\n{start} increment({space} float* xs) {{ {loop} xs[i] += {step}; }}"
    xs = array("xs", role="inout", expect="xs + 1")
    document = kernel(source, xs, language=language, name="increment", **geometry, **fields)
    document["spec"]["space"]["parameters"] = [*parameters]
    return document


@pytest.mark.parametrize(
    ("language", "name", "before", "file"),
    [
        ("c", "width", "#include <ios>", "k.cpp"),
        ("c", "width", "int twice(int width) { return 2 * width; }", "k.c"),
        ("opencl", "width", "int twice(int width) { return 2 * width; }", "k.cl"),
        ("cuda", "val", "#include <cuda_fp16.h>", "k.cu"),
    ],
)
def test_a_clash_is_named_and_define_false_mends_it(rig, language, name, before, file):
    parameter = {"name": name, "values": [1]}
    given = {
        "before": before,
        "file": file,
        "step": "ONE",
        "compilerOptions": [f"-DONE={{{name}}}"],
    }
    failed = rig.start(increment(language, parameter, **given)).attempt()
    assert failed.outcome == "BuildFailed"
    headline = failed.message.splitlines()[0]
    assert f"parameter {name} " in headline and "define: false" in headline, failed.message
    mended = rig.start(increment(language, parameter | {"define": False}, **given)).attempt()
    assert mended.outcome == "Measured", mended.message


def test_a_parameter_that_names_a_type_can_clash_with_a_templates(rig):
    before = "template <typename T> __device__ T same(T x) { return x; }"
    document = increment("cuda", {"name": "T", "values": ["float"]}, before=before)
    assert "parameter T replaces a name in k.cu, line 1" in rig.start(document).attempt().message


@pytest.mark.parametrize("language", LANGUAGES)
def test_other_errors_are_not_blamed_on_a_clash(rig, language):
    step = "TILE * absent + i * TILE /* for each TILE */"
    failed = rig.start(increment(language, {"name": "TILE", "values": [1]}, step=step)).attempt()
    assert "absent" in failed.message.splitlines()[0] and "define: false" not in failed.message


@pytest.mark.parametrize("language", LANGUAGES)
def test_no_value_swallows_the_next_define(rig, language):
    texts = ["C:\\", "a\\ ", "1 /* open", "// \\", "what??/", "/*/"]
    parameters = []
    for n, text in enumerate(texts):
        parameters += [{"name": f"TEXT{n}", "values": [text]}, {"name": f"N{n}", "values": [1]}]
    step = "*".join(f"N{n}" for n in range(len(texts)))
    options = ["-trigraphs"] if language == "c" else []
    result = rig.start(
        increment(language, *parameters, step=step, compilerOptions=options)
    ).attempt()
    assert result.outcome == "Measured", result.message


def test_a_real_parameter_is_a_float_in_the_source_its_options_and_numpy_code(rig):
    document = kernel(
        "void f(float* out) { for (int i = 0; i < 64; i++) out[i] = 1 / SCALE + 1 / OPTION; }",
        output(expect="assert type(SCALE) is float\n2 / SCALE"),
        compilerOptions=["-DOPTION={SCALE}"],
        values={"SCALE": [2, 0.5]},
    )
    assert rig.start(document).attempt().outcome == "Measured"
