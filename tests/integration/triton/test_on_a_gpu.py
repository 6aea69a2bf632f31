"""Triton's real compiler, driver and launcher, over the stand-in. Its times are made up."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.support import gpu_driver, tritons
from tests.support.runs import REPOSITORY
from tests.support.shell import PROGRAM

WORKED = ("Measured", "Pruned")


def test_an_autotune_list_is_tuned_and_its_table_deployed(each_triton, gpu_libraries):
    shell = each_triton
    shell.add_gpu(gpu_libraries, capability=(8, 0))
    problems = {"dimensions": [{"name": "length", "values": [256, 4096]}]}
    status, trials = shell.tune(shell.document(problems=problems, measurement={"finalists": 2}))
    found = {(each["problem"]["length"], each["parameters"]["BLOCK"]): each for each in trials}
    assert len(found) == len(trials) == 8
    assert status["warnings"] == []
    assert "early_config_prune" in found[256, 1024]["message"]
    assert {found[length, 128]["outcome"] for length in (256, 4096)} == {"WrongResult"}
    assert set((shell.folder / "hooks").read_text().split()) == {"256"}

    # Python takes far longer to launch it than its twin says that it lasts.
    winner = found[4096, 1024]
    assert winner["value"] == pytest.approx(10e-6, rel=0.01)
    assert winner["metrics"]["registers"] > 8
    assert (winner["metrics"]["spill_bytes"], winner["metrics"]["shared_memory_bytes"]) == (0, 0)
    [gpu] = gpu_driver.read_state(shell.state)
    assert gpu.refusals == 0, gpu.last_refusal
    assert sum(each.flushes for each in gpu.contexts) > 100
    # Once for each configuration, which serves both sizes.
    assert shell.assembled() == ["builder"] * 4

    shell("export", "run", "--format", "triton", "--out", ".")
    printed = shell.python("""
        import warnings, torch, triton, ops, tuned_double_kernel

        tuned_double_kernel.install(ops.double_kernel)
        launch = triton.JITFunction.run
        triton.JITFunction.run = lambda *a, **k: (print(k["BLOCK"]), launch(*a, **k))
        warnings.showwarning = lambda _, kind, *more: kind.__name__[:3] == "Not" and print("new")
        for length in (256, 4096, 512, 1008):
            assert torch.equal(ops.double(x := torch.randn(length)), 2 * x)
    """)
    assert printed.split() == ["64", "1024", "new", "64", "64"]
    assert not (shell.folder / "benchmarks").exists()


def test_a_kernel_is_compiled_again_only_when_what_it_names_changes(newest, gpu_libraries):
    newest.add_gpu(gpu_libraries)
    document = newest.document({"BLOCK": [256, 16]})  # The kernel refuses the second.
    document["spec"]["files"] = {"types_used.py": ""}
    ops = (newest.folder / "ops.py").read_text().replace("import torch", "import torch, types_used")
    (newest.folder / "ops.py").write_text(
        ops.replace("x * FACTOR", "x.to(types_used.WIDE) * FACTOR")
    )
    counts, compiled = [], []
    for dtype in ("float32", "float32", "float64"):
        text = f"import triton.language as tl\nWIDE = tl.{dtype}\n"
        document["spec"]["files"]["types_used.py"] = text
        newest("run", newest.write(document), "--fresh")
        counts.append(newest.assembled().count("builder"))
        [refused] = newest.json("trials", "run", "--outcome", "BuildFailed")
        assert "not this block" in refused["message"]
        compiled.append("buildSeconds" in refused)
    assert counts == [1, 1, 2]
    assert compiled == [True, False, True]


def test_each_fault_costs_one_trial(newest, gpu_libraries):
    newest.add_gpu(gpu_libraries)
    space = {"BLOCK": [256, 16, 32], "num_warps": [4, 1, 8, 32]}
    newest.environment["COMPILER_HANGS"] = "1"
    measurement = {"finalists": 0, "buildTimeout": "12s"}
    document = newest.document(space, measurement=measurement, search={"strategy": "grid"})
    document["spec"]["space"]["constraints"] = ["num_warps == 4 or BLOCK == 256"]
    _, trials = newest.tune(document)
    found = {tuple(each["parameters"].values()): each for each in trials}
    for configuration, outcome, words in [
        ((256, 1), "BuildFailed", "Segmentation fault"),
        ((256, 8), "TimedOut", "to build"),
        ((16, 4), "BuildFailed", "not this block"),
        ((256, 32), "Crashed", "CUDA error 700"),
    ]:
        assert found[configuration]["outcome"] == outcome
        assert words in found[configuration]["message"].partition("\n")[0]
    assert found[32, 4]["outcome"] in WORKED
    assert "worker" not in newest.assembled()


def test_the_matmul_example_is_refused_too_much_shared_memory_early(each_triton, gpu_libraries):
    shell, examples = each_triton, REPOSITORY / "examples/triton"
    shell.add_gpu(gpu_libraries, shared_memory=2**16)
    (shell.folder / "matmul.py").write_text((examples / "matmul.py").read_text())
    document = yaml.safe_load((examples / "matmul.yaml").read_text())
    spec = document["spec"] = document["spec"] | {"isolation": {"policy": "Report"}}
    spec["measurement"] = {"finalists": 0, "maxSamples": 2}
    for each in spec["problems"]["dimensions"]:
        each["values"] = [32]
    spec["space"]["parameters"] = [{"name": "BLOCK_K", "values": [32, 256]}]
    _, [fitting, large] = shell.tune(document)
    assert fitting["outcome"] == "Measured"
    assert 0 < fitting["metrics"]["shared_memory_bytes"] < 2**16
    assert (large["outcome"], large["startedAt"]) == ("LaunchFailed", None)
    assert f"needs {large['metrics']['shared_memory_bytes']:.0f} bytes" in large["message"]
    assert shell.assembled() == ["builder"]


def test_a_plain_kernel_is_forced_beside_another_that_is_autotuned(newest, gpu_libraries):
    newest.add_gpu(gpu_libraries)
    # A builder has no GPU, so it could not load this file.
    more = "assert torch.cuda.get_device_capability() == (9, 0)"
    space = {"BLOCK": [128, 256], "num_warps": [2, 4], "TYPO": [1]}
    document = newest.document(space, "double_and_increment", "increment_kernel", more)
    status, trials = newest.tune(document)
    assert status["best"]["parameters"]["num_warps"] == 4
    assert all(each["outcome"] in WORKED for each in trials)
    assert newest.assembled() == ["builder"] * 5
    assert not (newest.folder / "benchmarks").exists()
    said = " ".join(status["warnings"])
    for words in ("double_kernel has @triton.autotune too", "passes BLOCK itself", "TYPO"):
        assert words in said


def test_a_programs_sizes_are_recorded_even_if_it_is_killed(each_triton, gpu_libraries):
    shell = each_triton
    shell.add_gpu(gpu_libraries)
    shell.document(more="double_kernel.configs = double_kernel.configs[:1]")
    command = shell.program("""
        import os, torch, ops

        for length in (64, 4096, 4096, 64, 4096):
            ops.double(torch.ones(length))
        os.kill(os.getpid(), 9)
    """)
    shell("record", "--out", "traffic.csv", "--", *command, code=137)
    assert (shell.folder / "traffic.csv").read_text() == "n,weight\n4096,3\n64,2\n"
    document = shell.document(problems={"file": "traffic.csv"})
    assert shell.json("validate", shell.write(document))["problems"] == 2


def test_an_untested_major_version_is_refused(newest):
    (newest.folder / "site/triton.py").write_text("__version__ = '4.0.0'")
    folders = newest.environment["PYTHONPATH"].removeprefix(f"{tritons.folder_of(tritons.NEWEST)}:")
    newest.environment["PYTHONPATH"] = folders
    document = newest.document(device={"kind": "cpu"})
    status = json.loads(newest("run", newest.write(document), "-o", "json", code=2)[0])["status"]
    assert "this is Triton 4.0.0" in json.dumps(status["conditions"])
    _, said = newest("record", "--", *newest.program("import triton"), code=1)
    assert "this is Triton 4.0.0" in said


def test_the_kits_stage_runs_as_far_as_the_profiler(tmp_path, gpu_libraries):
    """The kit's own rehearsal has no PyTorch."""
    shell = tritons.TritonShell(tmp_path, tritons.OLDEST)
    shell.add_gpu(gpu_libraries)
    shell.environment["PATH"] = f"{PROGRAM.parent}:{shell.environment['PATH']}"
    stage = [sys.executable, "-m", "scripts.gpu_kit.stages", "triton", tmp_path, "--quick"]
    subprocess.run(stage, env=shell.environment, capture_output=True)
    summary = (tmp_path / "summary.txt").read_text()
    assert "A short kernel takes" in summary
    assert "FAULT: profiler did not run" in summary
    assert len(json.loads((tmp_path / "data.json").read_text())["seconds"]) == 2
