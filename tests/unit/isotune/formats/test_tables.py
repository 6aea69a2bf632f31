"""The lookup, in each of the forms that a table is exported in."""

import json
import random
import runpy
import subprocess
import sys

import pytest

from isotune.formats import table_h, table_py
from isotune.formats.serving_stacks import Unfit, stack_files
from isotune.formats.table_json import lookup_of


def table(rows, constraints=(), name="n"):
    """Each row is a size, its parameters, and what else it has."""
    listed = [
        {"problem": size if isinstance(size, dict) else {name: size}, "parameters": parameters}
        | {"speeds": [], "failed": [], "wrong": []}
        | (more[0] if more else {})
        for size, parameters, *more in rows
    ]
    device = {"kind": "cuda", "model": "NVIDIA H100 80GB HBM3"}
    return {"rows": listed, "constraints": [*constraints], "device": device, "versions": {}}


def tiles(given, *sizes):
    return [lookup_of(given).find({"n": size})["tile"] for size in sizes]


A, B, C = ({"tile": tile} for tile in (16, 32, 64))


def test_an_untuned_size_goes_by_the_timings_and_not_just_the_nearest_winner():
    assert tiles(table([(16, A), (64, B)]), 1, 16, 30, 34, 10**6) == [16, 16, 16, 32, 32]
    timed = [(16, A, {"speeds": [[0, 1], [1, 0.99]]}), (64, B, {"speeds": [[0, 0.3], [1, 1]]})]
    assert tiles(table(timed), 16, 24) == [16, 32]


def test_it_keeps_to_the_constraints():
    given = table([(16, A), (64, C)], ["n % tile == 0"])
    assert tiles(given, 80, 128) == [16, 64]
    with pytest.raises(LookupError, match="is safe for"):
        tiles(given, 7)


def test_it_avoids_what_was_wrong_or_failed():
    assert tiles(table([(16, A), (64, B, {"wrong": [0]})]), 16, 17) == [16, 32]
    assert tiles(table([(16, A), (64, B, {"failed": [0]})]), 17) == [32]
    far = [(1, A), (2, A), (4, A), (1000, B, {"wrong": [0]})]
    assert tiles(table(far), 3) == [32]
    assert tiles(table(far, ["tile < 32 or n > 100"]), 3) == [16]
    for size in (20, 64):
        with pytest.raises(LookupError):
            tiles(table([(16, A), (64, None, {"wrong": [0]})]), size)


HOSTILE = 'a"b\\ */ \'\'\'"""??/\n{x} $y é'
CONSTRAINTS = [
    "n % tile == 0 or kind == 'any' or -n // 3 % 5 < 2",
    f"kind != {HOSTILE!r} or 1 <= cdiv(n, tile) < 2 ** 5",
    "not (int in ['x', 3] and n & 6 ^ 2 | 8 == 8) and (n >> 1 if scale > 1 else ~n << 2) != 6",
    "min(n, tile, 40) / max(n - 7, 0) >= 0 and floor(-n / 4) <= ceil(log2(abs(n) + 1) + sqrt(4.0))",
]


def random_table(rng):
    choices = [
        {"tile": 2**n, "scale": rng.choice([0.5, 2.0]), "int": rng.choice(["x", HOSTILE, 3, True])}
        for n in range(6)
    ]
    kinds = ["any", "fp8", HOSTILE]
    sizes = [{"n": n, "kind": kind} for n in (0, 8, 48, 64, 1000) for kind in kinds]
    rows = [(size, choices[at % 6]) for at, size in enumerate(sizes)]
    made = table([*rows, ({"n": 9, "kind": "fp8"}, None)], CONSTRAINTS)
    for row in made["rows"]:
        first, second, *others = rng.sample(range(6), 5)
        row["speeds"] = [[at, round(rng.uniform(0.2, 1), 4)] for at in sorted(others)]
        row |= {"failed": [first] * (rng.random() < 0.3), "wrong": [second] * (rng.random() < 0.2)}
    return made, [(n, kind) for n in (*range(-3, 140), 1000, 10**7) for kind in [*kinds, "new"]]


def answers(find, queries):
    def answer(n, kind):
        try:
            return find({"n": n, "kind": kind})["tile"]
        except LookupError:
            return 0

    return [answer(*each) for each in queries]


@pytest.mark.parametrize(("seed", "compiler"), [(0, ["cc", "-std=c99"]), (1, ["c++", "-xc++"])])
def test_the_header_compiles_and_agrees_with_python(tmp_path, seed, compiler):
    made, queries = random_table(random.Random(seed))
    for prefix in ("one", "other"):
        (tmp_path / f"{prefix}.h").write_text(table_h.header(made, prefix))
    asked = "".join(
        f"{{{n}, {json.dumps(k, ensure_ascii=False).replace('?', chr(92) + '?')}}},"
        for n, k in queries
    )
    (tmp_path / "main.c").write_text(f"""
        #include <stdio.h>
        #include "one.h"
        #include "one.h"
        #include "other.h"
        static const struct {{ long long n; const char *kind; }} asked[] = {{{asked}}};
        int main(void) {{
          for (int at = 0; at < {len(queries)}; at++) {{
            const one_configuration *found = one_lookup(asked[at].n, asked[at].kind);
            printf("%lld ", found ? found->tile : 0);
          }}
          return !other_is_tuned(8, "fp8") || other_is_tuned(9, "fp8") || other_is_tuned(7, "fp8");
        }}""")
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", "main.c", "-lm"]
    subprocess.run([*compiler, *flags], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a.out"], text=True)
    expected = answers(lookup_of(made).find, queries)
    assert [*map(int, printed.split())] == expected
    assert len({*expected}) > 4


def test_the_module_stands_alone_agrees_and_warns_once(tmp_path):
    made, queries = random_table(random.Random(2))
    (tmp_path / "table.py").write_text(table_py.source(made))
    program = "import table; print(table.lookup(n=8, kind='any'))"
    alone = subprocess.run(
        [sys.executable, "-SE", "-Werror", "-c", program], cwd=tmp_path, capture_output=True
    )
    assert (alone.stderr, b"'tile': 8" in alone.stdout) == (b"", True)
    module = runpy.run_path(str(tmp_path / "table.py"))
    with pytest.warns(UserWarning, match="was not checked") as caught:
        found = answers(lambda problem: module["lookup"](**problem), queries)
    assert found == answers(lookup_of(made).find, queries)
    assert sum(issubclass(each.category, UserWarning) for each in caught) == 1
    with pytest.raises(TypeError, match="give exactly these by keyword: n, kind"):
        module["lookup"](n=1)


def moe(m, **more):
    return {"BLOCK_SIZE_M": m, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 1} | more


def chosen(text, count):
    """As both stacks choose."""
    keyed = {int(key): each for key, each in json.loads(text).items()}
    return keyed[min(keyed, key=lambda key: abs(key - count))]


H100 = "device_name=NVIDIA_H100_80GB_HBM3"
FP8 = {"E": "8", "N": "768", "dtype": "fp8_w8a8", "block_shape": "128,128"}


@pytest.mark.parametrize(
    ("stack", "settings", "path"),
    [
        ("vllm", {"E": "8", "N": "768", "dtype": "bfloat16"}, f"E=8,N=768,{H100}.json"),
        ("vllm", FP8, f"E=8,N=768,{H100},dtype=fp8_w8a8,block_shape=[128,128].json"),
        (
            "sglang",
            FP8 | {"triton_version": "3.9.0"},
            f"configs/triton_3_9_0/E=8,N=768,{H100},dtype=fp8_w8a8,block_shape=[128, 128].json",
        ),
        (
            "vllm",
            {"E": "8", "N": "1", "device_name": "NVIDIA H200 NVL"},
            "E=8,N=1,device_name=NVIDIA_H200.json",
        ),
        (
            "vllm",
            {"E": "8", "N": "1", "device_name": "../A/B C"},
            "E=8,N=1,device_name=.._A_B_C.json",
        ),
        (
            "sglang",
            {"E": "8", "N": "1", "device_name": "NVIDIA H200 NVL", "triton_version": "3.6.0"}
            | {"dtype": "int8_w8a8", "per_channel_quant": "true"},
            "configs/triton_3_6_0/E=8,N=1,device_name=NVIDIA_H200_NVL,dtype=int8_w8a8,"
            "per_channel_quant=True.json",
        ),
        (
            "vllm",
            {"N": "4", "K": "2", "block_shape": "[128, 128]"},
            f"N=4,K=2,{H100},dtype=fp8_w8a8,block_shape=[128,128].json",
        ),
    ],
)
def test_a_stacks_file_has_the_name_that_it_loads(stack, settings, path):
    [(name, text)] = stack_files(stack, table([(1, moe(16))]), settings).texts.items()
    assert (name, json.loads(text)) == (path, {"1": moe(16)})


def test_dimensions_and_constants_name_the_files():
    rows = [({"M": m, "N": n}, moe(m, E=8)) for m in (16, 32) for n in (512, 768)]
    texts = stack_files("vllm", table(rows), {}).texts
    assert [*texts] == [f"E=8,N={n},{H100}.json" for n in (512, 768)]
    assert chosen(texts[f"E=8,N=512,{H100}.json"], 32) == moe(32)


def test_keys_are_added_only_where_the_linear_lookup_would_choose_badly():
    def keyed(speed, constraints=()):
        small = (16, moe(16), {"speeds": [[0, 1], [1, speed]]})
        large = (1024, moe(128), {"speeds": [[0, speed], [1, 1]]})
        [text] = stack_files(
            "vllm", table([small, large], constraints), {"E": "1", "N": "1"}
        ).texts.values()
        return text

    assert [*json.loads(keyed(0.99))] == ["16", "1024"]
    assert [chosen(keyed(0.5), n)["BLOCK_SIZE_M"] for n in (1, 100, 200, 519)] == [16, 16, 128, 128]
    assert len(json.loads(keyed(0.5))) <= 8
    limited = keyed(0.99, ["BLOCK_SIZE_M < 128 or n > 900"])
    assert {chosen(limited, n)["BLOCK_SIZE_M"] for n in range(1, 901)} == {16}


@pytest.mark.parametrize(
    ("stack", "rows", "settings", "words"),
    [
        ("vllm", [(1, moe(1))], {}, "add --set E=... --set N=..."),
        ("sglang", [(1, moe(1))], {"E": "1", "N": "1"}, "add --set triton_version"),
        ("vllm", [(1, moe(1))], {"E": "../1", "N": "1"}, "give a whole number"),
        ("vllm", [(1, moe(1))], {"E": "1", "N": "1", "dtype": "fp8"}, "has no dtype 'fp8'"),
        ("vllm", [(1, moe(1))], {"e": "1"}, "there is no e"),
        ("vllm", [(1, A)], {}, "need BLOCK_SIZE_M"),
        ("vllm", [({"m": 1, "k": k}, moe(1)) for k in (1, 2)], {"E": "1", "N": "1"}, "would share"),
    ],
)
def test_what_a_stack_would_not_load_is_refused(stack, rows, settings, words):
    with pytest.raises(Unfit, match=words):
        stack_files(stack, table(rows), settings)
