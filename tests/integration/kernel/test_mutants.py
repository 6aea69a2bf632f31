"""Right kernels are mutated at random places and sizes. No mutant may be timed, so none can win."""

import random
import re

import pytest

from tests.support.kernel_manifests import array, kernel, output

# Each body computes element (i, j), in a launch whose size is rounded up to a multiple of 8.
KERNELS = {
    "product": (
        """if (i < M) if (j < N) {
          float sum = 0;
          for (int k = 0; k < K; k++) sum = sum + a[i * K + k] * b[k * N + j];
          out[i * N + j] = sum + c[j];
        }""",
        {"a": "MK", "b": "KN", "c": "N"},
        "a @ b + c",
    ),
    "stencil": (
        """if (i < M) if (j < N) {
          float sum = 0;
          if (i > 0) sum = sum + a[(i - 1) * N + j];
          if (j > 0) sum = sum + a[i * N + j - 1];
          if (j < N - 1) sum = sum + a[i * N + j + 1];
          out[i * N + j] = sum + a[i * N + j] * c[j];
        }""",
        {"a": "MN", "c": "N"},
        "p = np.pad(a, 1)\np[:-2, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] + a * c",
    ),
    "masked scores": (
        """if (i < M) if (j < N) {
          float sum = -1e30f;
          if (j <= i) {
            sum = 0;
            for (int k = 0; k < K; k++) sum = sum + a[i * K + k] * b[j * K + k];
          }
          out[i * N + j] = sum;
        }""",
        {"a": "MK", "b": "NK"},
        "np.where(np.tri(M, N, dtype=bool), a @ b.T, -1e30)",
    ),
    "softmax": (
        """if (i < M) if (j < N) {
          float sum = 0;
          for (int k = 0; k < N; k++) sum = sum + exp(a[i * N + k] + c[k]);
          out[i * N + j] = exp(a[i * N + j] + c[j]) / sum;
        }""",
        {"a": "MN", "c": "N"},
        "e = np.exp(a + c)\ne / e.sum(axis=1, keepdims=True)",
    ),
}
FRAMES = {
    "c": """#include <math.h>
      void f({parameters}) {{
        for (int i = 0; i < (M + 7) / 8 * 8; i++) for (int j = (N + 7) / 8 * 8; j--;) {{ {body} }}
      }}""",
    "opencl": """__kernel void f({parameters}) {{
        int i = get_global_id(0), j = get_global_id(1); {body}
      }}""",
}


def swapped(match, _rng):
    return match[0].translate(str.maketrans("ij", "ji"))


def one_write_less(match, rng):
    return f"if (i != {rng.randrange(9)} || j != {rng.randrange(9)}) {match[0]}"


MUTATIONS = {
    "a term": (r" \+ [a-c]\[[^]]*\]( \* [a-c]\[[^]]*\])?", lambda *_: ""),
    "one term of a sum": (r"k = 0; k < \w+", lambda m, rng: rng.choice(shortened(m[0]))),
    "a bound": (r"(?<=if \()[^)]*(?=\))", lambda *_: "1"),
    "a write": (r"out\[", one_write_less),
    "an index": (r"\[[^]]*\b[ij]\b[^]]*\]", swapped),
}


def shortened(loop):
    return [loop.replace("= 0", "= 1"), f"{loop} - 1"]


def mutants(body, rng):
    for kind, (pattern, change) in MUTATIONS.items():
        for match in re.finditer(pattern, body):
            yield kind, body[: match.start()] + change(match, rng) + body[match.end() :]


# OpenCL's compiler is slow, so there each kind of mutation is made at one place.
@pytest.mark.parametrize(("language", "seed"), [("c", 1), ("opencl", 3)])
@pytest.mark.parametrize("name", KERNELS)
def test_no_mutant_of_a_right_kernel_is_timed(rig, name, language, seed):
    rng, (body, shapes, expect) = random.Random(f"{name} {seed}"), KERNELS[name]
    sizes = {"M": 8 * rng.randint(2, 5) + 3, "N": 8 * rng.randint(2, 5) + 5}
    sizes["K"] = rng.randint(30, 600)
    made = list(mutants(body, rng))
    if language == "opencl":
        made = list(dict(rng.sample(made, len(made))).items())
    assert {kind for kind, _ in made} >= {"a term", "a bound", "a write", "an index"}

    space = "__global " if language == "opencl" else ""
    parameters = ", ".join(f"{space}float* {each}" for each in ("out", *shapes))
    bodies = [body, *(text for _, text in made)]
    chosen = "".join(f"\n#if MUTANT == {n}\n{text}\n#endif\n" for n, text in enumerate(bodies))
    launch = {"grid": ["cdiv(M, 8)", "cdiv(N, 8)"], "block": [8, 8]} if space else {}
    document = kernel(
        FRAMES[language].format(parameters=parameters, body=chosen),
        output(shape="MN", expect=expect),
        *(array(each, shape) for each, shape in shapes.items()),
        language=language,
        values={"MUTANT": [0]} | {size: [value] for size, value in sizes.items()},
        **launch,
    )
    result = rig.start(document).attempt()
    assert (result.outcome, rig.executor.warnings) == ("Measured", []), result.message
    for number, (kind, text) in enumerate(made, 1):
        outcome = rig.attempt(MUTANT=number).outcome
        assert outcome in ("WrongResult", "Crashed"), f"{outcome} without {kind}: {text}"
