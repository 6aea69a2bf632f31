"""Triton's interpreter computes real results."""

import json
import shutil

import yaml

from tests.support.runs import REPOSITORY

ON_A_CPU = {"device": {"kind": "cpu"}}
EXAMPLES = REPOSITORY / "examples/triton"


def test_the_moe_example_ends_in_a_vllm_file(each_triton):
    shell = each_triton
    shutil.copy(EXAMPLES / "moe.py", shell.folder)
    document = yaml.safe_load((EXAMPLES / "moe.yaml").read_text())
    spec = document["spec"] = document["spec"] | ON_A_CPU | {"search": {"maxTrials": 6}}
    for each, values in zip(spec["problems"]["dimensions"], ([1, 9], [2], [16], [40]), strict=True):
        each["values"] = values
    status, trials = shell.tune(document)
    assert [each["outcome"] for each in trials] == ["Measured"] * 6
    assert "mean nothing for a GPU" in status["warnings"][0]

    shell("export", "triton-moe", "--format", "vllm", "--out", ".", "--set", "device_name=Any")
    written = json.loads((shell.folder / "E=2,N=16,device_name=Any.json").read_text())
    assert written["9"].keys() == {each["name"] for each in spec["space"]["parameters"]}
    if len({each["parameters"]["BLOCK_SIZE_M"] for each in trials}) > 1:
        _, said = shell("export", "triton-moe", "--format", "triton", "--out", ".", code=2)
        assert "take BLOCK_SIZE_M themselves" in said


def test_init_gives_a_manifest_that_runs(newest):
    shutil.copy(EXAMPLES / "matmul.py", newest.folder)
    newest("init", "matmul.py:tiled_matmul")
    assert "exists" in newest("init", "matmul.py:tiled_matmul", code=2)[1]
    assert "@triton.autotune list" in newest("validate", "tiled_matmul.yaml")[0]
    document = yaml.safe_load((newest.folder / "tiled_matmul.yaml").read_text())
    document["spec"] |= ON_A_CPU
    for each in document["spec"]["problems"]["dimensions"]:
        each["values"] = [40]
    _, trials = newest.tune(document)
    assert [each["outcome"] for each in trials] == ["Measured"] * 3
    assert {each["parameters"]["BLOCK_M"] for each in trials} == {16, 64, 128}


def test_a_value_that_the_wrapper_relies_on_gives_a_wrong_result_with_its_cause(newest):
    document = newest.document({"BLOCK": [128, 64]}, "double_and_increment", "increment_kernel")
    document["spec"] |= ON_A_CPU
    _, [own, smaller] = newest.tune(document)
    assert (own["outcome"], smaller["outcome"]) == ("Measured", "WrongResult")
    assert "passes BLOCK itself" in smaller["message"]


def test_mistakes_are_named(newest):
    for document, words in [
        (
            {"space": {"BLOCK": [64]}, "kernel": "increment_kernel"},
            "did not launch increment_kernel",
        ),
        ({"kernel": "increment_kernel"}, "spec.space: is missing"),
        ({"kernel": "double"}, "has no Triton kernel double; it has: doubled, double_kernel"),
    ]:
        _, said = newest("run", newest.write(newest.document(**document, **ON_A_CPU)), code=2)
        assert words in " ".join(said.split())


def test_with_no_gpu_it_does_not_fall_back_to_the_interpreter(newest):
    assert "no CUDA device" in newest("run", newest.write(newest.document()), code=1)[1]


def test_a_launch_is_forced_as_tritons_own_would_be(newest):
    """The program also stands in for the launch, so it needs no PyTorch."""
    command = newest.program("""
        import triton, triton.language as tl
        from isotune.triton.internals import Kernel

        triton.JITFunction.run = lambda _, *args, **given: given

        @triton.jit
        def plain(n, splits, MODE: tl.constexpr = "", SUM: tl.constexpr = tl.float32):
            pass

        configs = [triton.Config({"splits": n}) for n in (1, 2)]
        tuned = triton.autotune(configs, ["n", "MODE"])(plain)
        assert "splits" in Kernel(tuned).forceable
        assert Kernel(tuned).key_of({"n": 8}) == {"n": 8, "MODE": ""}
        assert Kernel(tuned).launch(lambda _: [{"splits": 2}], [8], {})["splits"] == 2
        assert tuned.best_config.kwargs == {"splits": 2}
        for kernel, name in (plain, "fp16"), (tuned, "float16"):
            assert Kernel(kernel).launch(lambda _: [{"SUM": name}], [8], {})["SUM"] == tl.float16
        del tuned.configs[1]
        tuned[1,](8), tuned[1,](8, MODE="relu")
    """)
    assert newest("record", "--out", "-", "--", *command[2:])[0] == (
        "n,MODE,weight\n8,None,1\n8,relu,1\n"
    )


def test_from_source_text(newest):
    printed = newest.python("""
        import isotune
        from pathlib import Path
        from tests.support import tritons

        text = Path(tritons.__file__).with_name("triton_kernels.py").read_text()
        run = isotune.tune(
            "double", "inputs", kernel="double_kernel", reference="twice", source=text,
            space={"BLOCK": [32, 64, 128], "maxnreg": None}, constraints=["BLOCK < length"],
            problems={"length": [40, 100]}, device={"kind": "cpu"},
        )
        print(len(run.records()), run.table()[0]["parameters"])
    """)
    assert printed == "3 {'BLOCK': 32, 'maxnreg': 'None'}\n"


def test_from_a_notebook(newest):
    """As in IPython, the cell is no file, and only `linecache` has its text."""
    cell = """
import os; os.environ["TRITON_INTERPRET"] = "1"
import isotune, torch, triton, triton.language as tl

def clear(named):
    named["total"].zero_()

CONFIGS = [triton.Config({"BLOCK": n}, pre_hook=clear if n > 8 else None) for n in (32, 16, 8)]

@triton.autotune(CONFIGS, ["n"], reset_to_zero=["total"], restore_value=["x"])
@triton.jit
def drain(x, total, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + at, at < n, 0)))
    tl.store(x + at, 0, at < n)

def summed(x):
    total = torch.ones(1, dtype=x.dtype)
    drain[lambda given: (triton.cdiv(len(x), given["BLOCK"]),)](x, total, len(x))
    return total

class Summed(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return summed(x)

run = isotune.tune(
    Summed.apply, lambda seed, n: (torch.randint(1, 99, (n,)),),
    reference=lambda x: x.sum()[None], kernel=drain,
    problems=[{"n": 40, "weight": 3}], device={"kind": "cpu"},
)
print(sorted((each["parameters.BLOCK"], each["outcome"]) for each in run.records()))
print([(row["problem"], row["weight"]) for row in run.table()])
run.install(drain)
print(summed(torch.ones(40, dtype=torch.int64)).item())
"""
    printed = newest.python(f"""
        import linecache
        linecache.cache["<cell>"] = 0, None, {cell!r}.splitlines(True), "<cell>"
        exec(compile({cell!r}, "<cell>", "exec"))
    """)
    assert printed.splitlines() == [
        "[(8, 'WrongResult'), (16, 'Measured'), (32, 'Measured')]",
        "[({'n': 40}, 3.0)]",
        "40",
    ]
