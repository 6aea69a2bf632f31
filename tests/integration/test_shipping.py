"""Exports to a folder. Candidates are real, and their times are given, so that none can drift."""

import contextlib
import ctypes
import dataclasses
import json
import platform
import subprocess
import sys
import tarfile

import numpy as np
import pytest

from isotune.cli.files import export_winner
from isotune.ledger import claims
from isotune.protocol.messages import ClaimRequest
from isotune.runs.errors import CommandError
from isotune.runs.local_source import LocalSource
from isotune.schema.trial import Candidate, Outcome
from isotune_runner import devices
from isotune_runner.build.nvrtc import compile_cubin, compile_named
from isotune_runner.build.program import Launch, Program
from isotune_runner.workloads.tvm.scheduling import recipes
from tests.support.runs import Scene, result
from tests.support.shell import Shell
from tests.support.tvm_rig import cases, cuda_on_host, running, stock

MATMUL = {"operator": "matmul", "shapes": [[32, 48], [48, 64]]}


class Tuned:
    """A local run, whose candidates get the results given."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "home").mkdir()

    def __call__(self, *tried, **spec):
        self.scene = Scene(self.folder / "home", budget=len(tried), **spec)
        self.who = self.scene.join("a", model="a device")
        for candidate, value in tried:
            request = ClaimRequest(offers=[candidate], window=1, cursor=0)
            self.scene.ledger.do(claims.claim, self.who, request)
            self.scene.report(self.who, candidate.key, value)

    def export(self, format="best", out=None):
        folder = self.folder / (out or format)
        source = LocalSource()
        try:
            export_winner(source, "matmul", format, str(folder))
        finally:
            source.close()
        return folder, json.loads((folder / "best.json").read_text())


@pytest.fixture
def tuned(tmp_path, monkeypatch):
    monkeypatch.setenv("ISOTUNE_HOME", str(tmp_path / "home"))
    return Tuned(tmp_path)


def choice(value, **parameters):
    return Candidate(key=str(parameters), parameters=parameters), value


def space(**values):
    return {"parameters": [{"name": name, "values": each} for name, each in values.items()]}


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def launches(facts):
    return tuple(
        Launch(e["name"], tuple(e["arguments"]), (*e["grid"],), (*e["block"],), e["sharedMemory"])
        for e in facts["launches"]
    )


def test_stock_tvm_builds_the_winner_of_the_finals_and_loads_its_library(tuned):
    workload = cases.load(cases.CPU, **MATMUL)
    lucky, wrong, winner, passed_over, slow, broken = cases.searched(workload, 6)
    tuned(
        *zip((lucky, wrong, winner, passed_over, slow, broken), (1, 2, 3, 4, 8, None), strict=True),
        (workload.default(), 20),
        finalists=3,
        workload={"tvm": MATMUL},
    )
    finals = {lucky.key: 6, wrong.key: result(None, outcome=Outcome.WRONG_RESULT), winner.key: 5}
    lineup = tuned.scene.claim(tuned.who).lineup
    tuned.scene.report_finals(
        tuned.who, lineup, [winner.key], **finals | {workload.default().key: 25}
    )

    best, facts = tuned.export()
    database, _ = tuned.export("metaschedule")

    assert (facts["trial"], facts["value"], facts["speedup"]) == (3, 5, 5)
    assert (facts["parameters"], facts["device"]["model"]) == (winner.parameters, "a device")
    assert (
        recipes.replay(winner, workload.space.module).mod.script().splitlines()[-8:]
        == ((best / "scheduled.py").read_text().splitlines()[-8:])
    )
    assert stock.check(best, database) == [5, 6, 8, 25]


def test_a_tensor_core_winner_is_exported_with_its_repairs_and_without_a_gpu(tuned):
    fields = {"operator": "matmul", "shapes": [[64, 128], [128, 96]], "dtype": "float16"}
    workload = cases.load(cases.SM_90, **fields)
    tuned((workload.default(), 9), (*cases.searched(workload, 1), 1), workload={"tvm": fields})

    folder, facts = tuned.export()

    facts, source = facts["tvm"], (folder / "kernels.cu").read_text()
    assert facts["target"]["arch"] == "sm_90"
    assert facts["passConfig"] == {"tirx.disable_storage_rewrite": True}
    assert "wmma::mma_sync" in source
    assert source.encode() in (folder / facts["library"]).read_bytes()
    program = Program(compile_cubin(source, "sm_90"), launches(facts), facts["scratch"])
    problem = workload.problem(7)
    running.assert_solved(problem, cuda_on_host.run(source, program, problem))


def test_a_users_function_is_exported_without_running_their_file(tuned):
    backend = devices.backend("opencl")
    info = backend.discover()[0]
    workload = cases.load_function(info, "tensors")
    tuned(
        (workload.default(), 9),
        (*cases.searched(workload, 1), 1),
        workload={"tvm": {"function": "functions.py:tensors"}},
        files={"functions.py": "raise SystemExit('this ran')"},
    )

    folder, facts = tuned.export()

    facts, device, problem = facts["tvm"], backend.open_device(info), workload.problem(7)
    program = Program((folder / facts["file"]).read_bytes(), launches(facts), facts["scratch"])
    running.assert_solved(problem, running.run(device, program, problem))
    device.close()


def test_a_winner_for_another_processor_is_an_archive_of_objects_for_it(tuned):
    other, machine = ("aarch64", 183) if platform.machine() == "x86_64" else ("x86_64", 62)
    workload = cases.load(cases.CPU, **MATMUL)
    target = type(workload.space.target)({"kind": "llvm", "mtriple": f"{other}-linux-gnu"})
    untuned = recipes.to_candidate(workload.space.untuned(), default=True)
    tuned(
        (recipes.with_origin(untuned, workload.space.module, target), 1), workload={"tvm": MATMUL}
    )

    folder, facts = tuned.export()

    with tarfile.open(folder / facts["tvm"]["library"]) as archive:
        assert {archive.extractfile(each).read()[18] for each in archive} == {machine}
    assert other in facts["notes"][0]


def c_kernel(tuned):
    kernel = {
        "language": "c",
        "file": "src/scale.c",
        "name": "scale",
        "compilerOptions": ["-Iinclude", "-DSHIFT={FACTOR}"],
        "arguments": [
            {"name": "xs", "dtype": "float32", "shape": ["2 * FACTOR"], "role": "inout"},
            {"name": "count", "dtype": "int32", "value": "2 * FACTOR"},
        ],
        "then": [{"name": "shift"}],
    }
    loop = "(float* xs, int count) { for (int i = 0; i < count; i++) xs[i] "
    files = {
        "src/scale.c": f'#include "near.h"\nvoid scale{loop}*= BY; }} void shift{loop}+= SHIFT; }}',
        "src/near.h": "#include <far.h>\n",
        "include/far.h": "#define BY (FACTOR * NEGATE)\n",
        "reference.py": "",
    }
    tuned(
        choice(2, FACTOR=2, NEGATE=False),
        choice(1, FACTOR=3, NEGATE=True),
        workload={"kernel": kernel},
        space=space(FACTOR=[2, 3], NEGATE=[False, True]),
        files=files,
    )


def test_a_c_kernel_compiles_as_it_stands(tuned):
    c_kernel(tuned)
    Shell(tuned.folder)("export", "matmul", "--format", "best", "--out", "new/best")
    folder = tuned.folder / "new/best"
    facts = json.loads((folder / "best.json").read_text())["kernel"]

    assert set(contents(folder)) == {"best.json", "src/scale.c", "src/near.h", "include/far.h"}
    command = ["cc", "-shared", "-fPIC", facts["file"], *facts["compilerOptions"], "-o", "k.so"]
    subprocess.run(command, cwd=folder, check=True)
    array, count = facts["arguments"]
    xs = np.arange(*array["shape"], dtype=array["dtype"])
    for launch in facts["launches"]:
        ctypes.CDLL(folder / "k.so")[launch["name"]](xs.ctypes, count["value"])
    assert xs.tolist() == [3, 6, 9, 12, 15, 18]


def test_a_cuda_kernel_has_every_launch_worked_out(tuned):
    kernel = {
        "language": "cuda",
        "file": "k.cu",
        "name": "first<{BLOCK}>",
        "grid": ["cdiv(1000, BLOCK)", 2],
        "block": ["BLOCK"],
        "sharedMemory": "4 * BLOCK",
        "arguments": [{"name": "xs", "dtype": "float32", "shape": [1000], "role": "output"}],
        "then": [{"name": "second", "grid": [1], "block": ["BLOCK // 2"]}],
    }
    files = {
        "k.cu": "#include HEADER\n__global__ void second(float* xs) { xs[0] = BLOCK; }",
        "fast.h": "template <int n> __global__ void first(float* xs) { xs[0] = n; }",
    }
    tuned(
        choice(1, BLOCK=128, HEADER='"fast.h"'),
        workload={"kernel": kernel},
        space=space(BLOCK=[128], HEADER=['"fast.h"']),
        files=files,
    )

    folder, facts = tuned.export()

    found = launches(facts["kernel"])
    assert [dataclasses.astuple(each) for each in found] == [
        ("first<128>", ("xs",), (8, 2, 1), (128, 1, 1), 512, None, False),
        ("second", ("xs",), (1, 1, 1), (64, 1, 1), 0, None, False),
    ]
    path, names = folder / "k.cu", [each.kernel for each in found]
    built = compile_named(path.read_text(), "sm_80", [], str(path), {}, names)
    assert all(f".text.{built.lowered[name]}".encode() in built.cubin for name in names)


def test_a_command_has_its_arguments_filled_in(tuned):
    command = {"args": ["train", "--lr={lr}", "--seed={seed}", "{dir}/log"]}
    tuned(
        choice(2, lr=0.5),
        choice(1, lr=0.25),
        workload={"command": command},
        space=space(lr=[0.5, 0.25]),
        search={"seed": 7},
    )
    _, facts = tuned.export()
    assert facts["command"]["args"] == ["train", "--lr=0.25", "--seed=7", "{dir}/log"]
    assert facts["command"]["env"]["ISOTUNE_PARAM_lr"] == "0.25"


def test_a_function_has_its_parameters_even_where_the_status_sheds_them(tuned):
    functions, long = {"inputs": "f.py:inputs", "function": "f.py:f"}, "x" * 5000
    tuned(
        (Candidate(key="long", parameters={"text": long}), 1),
        workload={"python": functions},
        files={"f.py": ""},
    )
    folder, facts = tuned.export()
    assert (facts["parameters"], facts["python"]) == ({"text": long}, {"function": "f.py:f"})
    assert list(contents(folder)) == ["best.json"]
    with contextlib.closing(LocalSource()) as source:
        assert (facts["formatVersion"], facts["uid"]) == (1, source.run("matmul").metadata.uid)


def test_nothing_of_the_users_is_replaced_or_written_outside(tuned):
    c_kernel(tuned)
    mine = tuned.folder / "mine"
    (mine / "src").mkdir(parents=True)
    (mine / "src/scale.c").write_text("the original")
    with pytest.raises(CommandError, match=r"src/scale\.c exists"):
        tuned.export(out="mine")
    assert contents(mine) == {"src/scale.c": b"the original"}

    (mine / "src/scale.c").rename(mine / "kept.c")
    (mine / "include").symlink_to(tuned.folder / "home")
    with pytest.raises(CommandError, match=r"a link would put include/far\.h outside"):
        tuned.export(out="mine")

    (mine / "include").unlink()
    (mine / "src").rmdir()
    (mine / "src").write_text("in the way")
    with pytest.raises(CommandError, match="Not a directory"):
        tuned.export(out="mine")
    assert sorted(each.name for each in mine.iterdir()) == ["kept.c", "src"]

    (mine / "src").unlink()
    assert tuned.export(out="mine") == tuned.export(out="mine")
    assert (mine / "kept.c").read_text() == "the original"


def test_what_cannot_be_exported_is_refused_with_the_remedy(tuned):
    functions = {"inputs": "f.py:inputs", "function": "f.py:f"}
    tuned(choice(None, x=1), workload={"python": functions}, files={"f.py": ""})
    for format, out, said, code in [
        ("best", "-", "writes a folder", 2),
        ("best", __file__, "is a file", 2),
        ("metaschedule", "out", "is a python run; use --format best", 2),
        ("best", str(tuned.folder / "out"), "has no winner", 1),
    ]:
        with pytest.raises(CommandError, match=said) as stop:
            export_winner(LocalSource(), "matmul", format, out)
        assert stop.value.code == code
    assert not (tuned.folder / "out").exists()


def test_a_missing_tvm_is_named_with_its_install_command(tuned, monkeypatch):
    tuned((Candidate(key="default", default=True), 1))
    (tuned.folder / "sitecustomize.py").write_text("import sys; sys.modules['tvm'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tuned.folder))
    with pytest.raises(CommandError, match=r"needs tvm; .* pip install '\.\[tvm\]'"):
        tuned.export()


def test_a_survey_imports_nothing_of_the_runners_loop():
    command = [sys.executable, "-X", "importtime", "-m", "isotune_runner", "survey"]
    done = subprocess.run(command, input='{"kind": "cpu"}', capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert json.loads(done.stdout)["devices"]
    assert not imported & {
        "aiohttp",
        "scipy",
        "isotune_runner.app.runner",
        "isotune_runner.app.search_process",
    }
