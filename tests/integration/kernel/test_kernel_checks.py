"""What makes a kernel's result right or wrong. These are in C, which builds fastest."""

import re

import pytest

from isotune_runner.errors import WorkloadError
from tests.support.kernel_manifests import array, kernel, output, scalar

RIGHT, WRONG = "Measured", "WrongResult"
EACH = "for (int i = 0; i < 64; i++)"
SCALE = f"""
void f(float* out, float* xs) {{
  if (FACTOR < 0) __builtin_trap();
  {EACH} if (FACTOR != 9) out[i] = FACTOR * xs[i];
}}
void twice(float* out, float* xs) {{ {EACH} out[i] = xs[i] + xs[i]; }}
"""


def scale(factors, out=None, xs=None, **fields):
    arguments = output(**out or {}), array("xs", **xs or {})
    return kernel(SCALE, *arguments, values={"FACTOR": factors}, **fields)


def test_each_kind_of_wrong_result_is_told_apart(rig):
    source = f"""
    static int calls;
    void f(float* out, float* xs) {{
      if (MODE == 4 && calls++) return;
      {EACH} if (MODE != 1 || i < 63) out[i] = 2 * xs[i];
      if (MODE == 2) xs[5] += 1;
      if (MODE == 3) out[65] = 2 * xs[65];
    }}"""
    rig.start(kernel(source, output(expect="2 * xs"), array("xs"), values={"MODE": [0]}))
    for mode, words in {
        1: "out: 1 of 64 values are wrong; the first, at [63], is nan",
        2: "xs: an input was changed, first at [5]",
        3: "out: written past its end, first at 4 bytes",
        4: "right at first, but not after timing",
    }.items():
        result = rig.attempt(MODE=mode)
        assert (result.outcome, words in result.message) == (WRONG, True), result.message
    assert rig.attempt().outcome == RIGHT
    assert (rig.executor.checked_against, rig.executor.warnings) == ("Expect", [])


def test_what_a_launch_adds_to_is_restored_before_every_one(rig):
    source = """void f(int* a, int* b, int* c) {
      if (*a != 7 || *b != 0 || *c != 1) __builtin_trap();
      ++*a, ++*b, ++*c;
    }"""
    a = array("a", [1], "int32", role="inout", fill=7, expect="a + 1")
    b = output("b", [1], "int32", fill="zeros", expect="1")
    result = rig.start(kernel(source, a, b, array("c", [1], "int32", role="scratch", fill="ones")))
    assert len(result.attempt().samples) == 2


def test_scalars_and_parameters_of_every_kind_reach_a_function(rig):
    source = """#include "lib/sum.h"
    static void f(double* out, signed char a, float b, unsigned long c, _Bool d, _Float16 e) {
      out[0] = (TYPE)SUM(a, b), out[1] = c, out[2] = d + FLAG + RATE + EXTRA, out[3] = e;
    }"""
    arguments = [
        output(shape=[4], dtype="float64", expect="[-1, c, 5.25, e]"),
        scalar("a", -4, "int8"),
        scalar("b", "RATE * 10", "float32"),
        scalar("c", "2 ** 40 + 1", "uint64"),
        scalar("d", "FLAG", "bool"),
        scalar("e", 0.1, "float16"),
    ]
    values = {"TYPE": ["long int"], "FLAG": [True], "RATE": [0.25], "THREE": [3]}
    files = {"src/lib/sum.h": "#define SUM(a, b) (a + b)", "unrelated.c": "not C"}
    fields = {"file": "src/k.c", "compilerOptions": ["-DEXTRA={THREE}"]}
    result = rig.start(kernel(source, *arguments, values=values, files=files, **fields)).attempt()
    assert result.outcome == RIGHT, result.message


def test_a_cxx_template_is_called_by_its_name(rig):
    source = (
        f"template <int n> void f(float* out, const float* xs) {{ {EACH} out[i] = n * xs[i]; }}"
    )
    fields = {"file": "k.cpp", "name": "f<{FACTOR}>", "values": {"FACTOR": [2]}}
    rig.start(kernel(source, output(expect="2 * xs"), array("xs"), **fields))
    assert rig.outcomes(FACTOR=[2, 3]) == [RIGHT, WRONG]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("\n\nvoid f(float* out) { *out = absent; }", r"k\.c:3:\d+: error: .*absent"),
        ("void g(float* out) {}", r"the manifest's call of f:.*undeclared"),
        ("void f(float* out, int n) {}", r"the manifest's call of f:.*too few arguments"),
        ("void f(int n) {}", r"the function can't take out, which is an array"),
    ],
)
def test_a_failed_build_leads_with_its_error(rig, source, words):
    result = rig.start(kernel(source, output(expect="1"), values={"A": [1], "B": [2]})).attempt()
    assert result.outcome == "BuildFailed" and re.match(words, result.message), result.message


def test_a_long_sum_may_round_but_not_lose_a_block(rig):
    source = """void f(float* out, float* xs) {
      float sum = 0;
      for (int i = SKIP; i < 1000000; i++) sum += xs[i];
      *out = sum;
    }"""
    xs = array("xs", [1_000_000], fill="rng.random(1000000)")
    rig.start(kernel(source, output(shape=[1], expect="xs.sum()"), xs, values={"SKIP": [0]}))
    assert rig.outcomes(SKIP=[0, 1024]) == [RIGHT, WRONG]


@pytest.mark.parametrize(
    ("dtype", "definitions"),
    [
        ("float16", "typedef _Float16 T;\n#define GET(x) (float)x\n#define PUT(x) x\n"),
        (
            "bfloat16",
            "typedef unsigned short T; typedef union { unsigned u; float f; } U;\n"
            "#define GET(x) (U){.u = (unsigned)x << 16}.f\n#define PUT(x) (U){.f = x}.u >> 16\n",
        ),
    ],
)
def test_sums_of_16_bit_floats_are_checked_as_closely_as_they_allow(rig, dtype, definitions):
    body = "float sum = 0; for (int k = 0; k < TERMS; k++) sum += GET(xs[i * 4096 + k]);"
    source = f"{definitions} void f(T* out, T* xs) {{ {EACH} {{ {body} out[i] = PUT(sum); }} }}"
    arguments = output(dtype=dtype, expect="xs.sum(axis=1)"), array("xs", [64, 4096], dtype)
    rig.start(kernel(source, *arguments, values={"TERMS": [4096]}))
    assert rig.outcomes(TERMS=[4096, 4064]) == [RIGHT, WRONG]


def test_integers_and_booleans_are_exact(rig):
    source = f"""void f(long* out, _Bool* odd, int* xs) {{
      {EACH} {{ out[i] = (1L << 60) + xs[i] + (MODE == 1); if (MODE != 2) odd[i] = 1; }}
    }}"""
    out = output(dtype="int64", expect="wide = xs.astype(np.int64)\nwide + 2 ** 60")
    arguments = out, output("odd", dtype="bool", expect="True"), array("xs", dtype="int32")
    rig.start(kernel(source, *arguments, values={"MODE": [0]}))
    assert rig.outcomes(MODE=[0, 1, 2]) == [RIGHT, WRONG, WRONG]


def test_the_users_tolerance_replaces_ours(rig):
    rig.start(scale([2], {"expect": "2 * xs"}, spec={"measurement": {"rtol": 0.01, "atol": 0}}))
    assert rig.outcomes(FACTOR=[2.01, 2.1]) == [RIGHT, WRONG]


def test_a_problem_is_made_once_for_each_shape(rig, tmp_path):
    module = f"""def twice(xs):
    with open({str(tmp_path / "calls")!r}, "a") as calls:
        print(xs.size, file=calls)
    return 2 * xs
"""
    source = "void f(float* out, float* xs, long n, int knob) { while (n--) out[n] = 2 * xs[n]; }"
    out = output(shape=["SIZE"], expect="answers.twice(xs)")
    arguments = out, array("xs", ["SIZE"]), scalar("n", "SIZE", "int64"), scalar("knob", "KNOB")
    values = {"SIZE": [8], "KNOB": [0]}
    rig.start(kernel(source, *arguments, values=values, files={"answers.py": module}))
    for knob, size in enumerate([8, 5000, 8, 5000]):
        assert rig.attempt(SIZE=size, KNOB=knob).outcome == RIGHT
    # For each of two draws: the answer, and four runs that find its tolerances.
    assert (tmp_path / "calls").read_text().split() == ["8"] * 10 + ["5000"] * 10
    assert rig.attempt(SIZE=2**50).outcome == "OutOfMemory"


def test_the_baseline_gives_the_answer_before_the_default(rig):
    rig.start(scale([3], baseline={"name": "twice"}))
    assert (rig.executor.checked_against, rig.executor.warnings) == ("Baseline", [])
    assert rig.outcomes(FACTOR=[3, 2]) == [WRONG, RIGHT]
    assert rig.attempt(baseline=True).outcome == RIGHT


def test_the_default_gives_the_answer_if_the_baseline_fails(rig):
    rig.start(scale([3], baseline={"name": "absent"}))
    assert rig.executor.checked_against == "Default"
    assert rig.executor.warnings[0].startswith("the baseline failed (BuildFailed: ")
    assert rig.executor.warnings[0].code == "BaselineUnusable"
    assert rig.outcomes(FACTOR=[2, 3]) == [WRONG, RIGHT]


def test_the_first_that_works_gives_the_answer_if_the_default_fails(rig):
    rig.start(scale([-1]))
    assert "the default configuration failed (Crashed" in rig.executor.warnings[0]
    assert rig.executor.warnings[0].code == "DefaultUnusable"
    assert rig.attempt(FACTOR=9).message == "it wrote to none of its outputs"
    assert rig.outcomes(FACTOR=[2, 3]) == [RIGHT, WRONG]


def test_the_default_gives_the_answer_at_each_shape(rig):
    source = "void f(float* out, float* spare) { for (int i = 0; i < SIZE; i++) out[i] = KNOB; }"
    arguments = output(shape=["SIZE"]), array("spare", ["KNOB"], role="scratch")
    rig.start(kernel(source, *arguments, values={"SIZE": [4, 9], "KNOB": [1, 2]}))
    assert [rig.attempt(SIZE=9, KNOB=knob).outcome for knob in (2, 1)] == [WRONG, RIGHT]
    assert "depend on SIZE, so" in rig.executor.warnings[0]


def test_a_check_that_says_little_is_warned_of(rig):
    rig.start(scale([2], xs={"fill": "zeros"}))
    same, weak = sorted(rig.executor.warnings, key=lambda each: each.code)
    assert "the right answer for out is all zero" in weak
    assert (weak.code, same.code) == ("WeakCheck", "SameInputs")
    rig.start(kernel("void f(float* xs) {}", array("xs")))
    assert (rig.executor.checked_against, rig.attempt().outcome) == ("Nothing", RIGHT)
    assert "no result is checked" in rig.executor.warnings[0]


def test_check_judges_results_and_is_not_blamed_for_wild_ones(rig):
    source = f"""void f(int* out, float* xs) {{
      *out = 0;
      {EACH} if (xs[i] > xs[*out]) *out = i;
      *out ^= FLIP;
    }}"""
    arguments = output(shape=[1], dtype="int32"), array("xs")
    rig.start(kernel(source, *arguments, check="xs[out] == xs.max()", values={"FLIP": [0]}))
    assert (rig.executor.checked_against, rig.attempt().outcome) == ("Check", RIGHT)
    assert rig.attempt(FLIP=1).message == "check is false: xs[out] == xs.max()"
    assert rig.attempt(FLIP=1024).message.startswith("check raised IndexError")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"out": {"expect": "2 * zs"}}, r"arguments\[0\].expect: raised NameError: name 'zs'"),
        ({"out": {"expect": "xs[1:]"}}, r"arguments\[0\].expect: gave the shape \[63\]"),
        ({"out": {"expect": "None"}}, r"arguments\[0\].expect: gave None"),
        (
            {"xs": {"fill": "own.make()"}, "files": {"own.py": "def make():\n  1 / 0"}},
            r"arguments\[1\].fill: raised ZeroDivisionError in own.py, line 2",
        ),
        ({"xs": {"fill": "__import__('os').abort()"}}, r"arguments: the process that ran fill"),
        ({"xs": {"shape": ["FACTOR / 4"]}}, r"arguments\[1\].shape\[0\]: is 0.5 where FACTOR=2"),
        ({"xs": {"shape": ["1 // (FACTOR - 2)"]}}, r"arguments\[1\].shape\[0\]: .* by zero"),
        ({"check": "out.summ() > 0"}, "check: raised AttributeError"),
        ({"check": "out.sum()"}, "check: gave .*; make it give true or false"),
    ],
)
def test_a_mistake_in_the_manifest_names_its_field(rig, change, words):
    with pytest.raises(WorkloadError, match=rf"^spec\.workload\.kernel\.{words}"):
        rig.start(scale([2], **change)).attempt(default=True)


def test_a_mistake_that_the_default_does_not_share_costs_one_trial(rig):
    rig.start(scale([2, 3], xs={"shape": ["64 + 0 // (FACTOR - 3)"]}))
    result = rig.attempt(FACTOR=3)
    assert result.outcome == "LaunchFailed"
    assert "arguments[1].shape[0]" in result.message
    assert rig.attempt(FACTOR=2).outcome == "Measured"


def test_a_kernels_rounding_mode_does_not_reach_the_next(rig):
    source = f"""
    #include <fenv.h>
    void f(float* out) {{
      {EACH} out[i] = MODE || fegetround() == FE_TONEAREST;
      if (MODE) fesetround(FE_UPWARD);
    }}"""
    rig.start(kernel(source, output(expect="1"), values={"MODE": [0]}))
    assert rig.outcomes(MODE=[1, 0]) == ["Measured", "Measured"]


def test_an_expect_that_overflows_is_blamed_and_not_the_kernel(rig):
    def squares(expect):
        source = f"void f(int* out, signed char* xs) {{ {EACH} out[i] = xs[i] * xs[i]; }}"
        return kernel(source, output(dtype="int32", expect=expect), array("xs", dtype="int8"))

    with pytest.raises(WorkloadError, match=r"arguments\[0\].expect: overflows, .* in int8"):
        rig.start(squares("xs * xs"))
    assert rig.start(squares("xs.astype(np.int16) * xs")).attempt().outcome == RIGHT
    assert rig.start(squares("(xs * xs).astype(np.int32)")).attempt().outcome == WRONG
