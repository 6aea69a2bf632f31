"""Kernels that are fast because they leave out work, and writes that go where they should not."""

import pytest

from tests.support.kernel_manifests import array, kernel, output

RIGHT, WRONG = "Measured", "WrongResult"

SLOW = """
#include <string.h>
enum { N = 4096 };
static float kept[N], seen[N];
static void work(float* out, const float* xs) {
  for (int i = 0; i < N; i++) {
    volatile float value = xs[i];
    for (int step = 0; step < 200; step++) value = value;
    out[i] = 2 * value;
  }
}
void f(float* out, const float* xs) {
  static int calls;
  if (WAY == 1 || WAY == 2) {
    if (!calls++ || memcmp(seen, xs, WAY == 1 ? sizeof seen : 8)) work(kept, xs);
    memcpy(seen, xs, sizeof seen), memcpy(out, kept, sizeof kept);
  } else if (WAY == 3) {
    if (out[N - 1] != 2 * xs[N - 1]) work(out, xs);
  } else if (WAY == 4 && out[0] == 2 * xs[0]) {
    out[1] = 0;
  } else {
    work(out, xs);
  }
}"""


def slow(**measurement):
    arguments = output(shape=[4096], expect="2 * xs"), array("xs", [4096])
    return kernel(SLOW, *arguments, values={"WAY": [0]}, spec={"measurement": measurement})


@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_no_time_rests_on_repeating_the_inputs(rig, cache):
    assert rig.start(slow(maxSamples=3, cache=cache, finalists=0)).attempt().outcome == RIGHT
    for way, words in {
        1: "fast only on inputs that it has seen",
        2: "fast only on inputs that it has seen",
        3: "fast only on inputs that it has seen",
        4: "right at first, but not after timing",
    }.items():
        result = rig.attempt(WAY=way)
        assert (result.outcome, words in result.message) == (WRONG, True), (way, result.message)


def test_the_finals_drop_a_kernel_that_remembers(rig):
    rig.start(slow(maxSamples=3))
    cached, honest = rig.finals(rig.candidate(WAY=1), rig.candidate(default=True))
    assert "fast only on inputs that it has seen" in cached.result.message
    assert honest.result.outcome == RIGHT


@pytest.mark.parametrize(
    ("language", "start", "launch"),
    [
        ("c", "void f(float* out, float* xs, float* spare)", {}),
        (
            "opencl",
            "__kernel void f(__global float* out, __global float* xs, __global float* spare)",
            {"grid": [1], "block": [1]},
        ),
    ],
)
def test_a_write_ahead_of_any_buffer_is_seen(rig, language, start, launch):
    source = f"{start} {{ for (int i = 0; i < 64; i++) out[i] = 2 * xs[i]; STRAY; }}"
    arguments = output(expect="2 * xs"), array("xs"), array("spare", role="scratch")
    rig.start(kernel(source, *arguments, language=language, values={"STRAY": ["0"]}, **launch))
    for name, place in [("out", 1), ("xs", 33), ("spare", 4096)]:
        result = rig.attempt(STRAY=f"{name}[-{place}] = 1")
        assert result.outcome == WRONG
        assert f"{name}: written ahead of its start" in result.message
    assert rig.attempt().outcome == RIGHT


@pytest.mark.parametrize(
    ("dtype", "name", "value", "expect"),
    [
        ("float32", "float", '__builtin_nanf("")', "np.nan"),
        ("uint8", "unsigned char", "i", "np.arange(256)"),
        ("bool", "_Bool", "i % 2", "np.arange(256) % 2"),
    ],
)
def test_no_right_value_can_be_left_unwritten(rig, dtype, name, value, expect):
    source = f"""void f({name}* out, float* xs) {{
      for (int i = 0; i < 256; i++) if (i != SKIP) out[i] = {value};
    }}"""
    arguments = output(shape=[256], dtype=dtype, expect=expect), array("xs")
    rig.start(kernel(source, *arguments, values={"SKIP": [-1]}))
    skipped = [0, 1, 0x5A, 0xA5, 0xCD, 0xFF]
    assert rig.outcomes(SKIP=[-1, *skipped]) == [RIGHT] + [WRONG] * len(skipped)


@pytest.mark.parametrize("judge", ["expect", "default"])
def test_a_large_mask_excuses_no_other_element(rig, judge):
    source = """void f(float* out, float* xs) {
      for (int i = 0; i < 64; i++) out[i] = i % 8 ? -3e38f : GAIN * xs[i];
    }"""
    given = {"expect": "np.where(np.arange(64) % 8, -3e38, xs)"} if judge == "expect" else {}
    rig.start(kernel(source, output(**given), array("xs"), values={"GAIN": [1.0]}))
    assert rig.outcomes(GAIN=[1.0, 0.0, 1.01]) == [RIGHT, WRONG, WRONG]


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("np.isfinite(out).all()", "all zeros would pass as out"),
        ("np.allclose(out[:8], xs[:8])", "with zeros in elements"),
        ("np.allclose(out, xs)", None),
    ],
)
def test_a_check_that_passes_a_wrong_answer_is_warned_of(rig, check, words):
    source = "void f(float* out, float* xs) { for (int i = 0; i < 64; i++) out[i] = xs[i]; }"
    assert rig.start(kernel(source, output(), array("xs"), check=check)).attempt().outcome == RIGHT
    found = [(each.code, words in each) for each in rig.executor.warnings]
    assert found == ([("WeakCheck", True)] if words else [])
