"""Whole runs over several problems, for each kind of workload."""

import gzip
import json
import runpy
import signal

import pytest

import isotune
from tests.support import sweeps
from tests.support.kernel_manifests import array, kernel, output, scalar
from tests.support.runs import manifest
from tests.support.shell import Shell

SIZES = {"dimensions": [{"name": "m", "values": [64, 256, 1024]}]}


def rows(shell, name):
    return shell.json("table", name)["rows"]


def test_a_sweep_is_replayed_read_exported_and_tuned_again(tmp_path, monkeypatch):
    shell, document = Shell(tmp_path), sweeps.replay(search={"maxTrials": 70}, device={"count": 2})
    (tmp_path / "sweep.csv").write_bytes(
        gzip.compress(document["spec"].pop("files")["sweep.csv"].encode())
    )
    status = shell.json("run", shell.write(document))["status"]
    assert (status["trials"]["total"], status["table"]["tuned"], "best" in status) == (70, 6, False)
    trials, table = shell.json("trials", "sweep"), rows(shell, "sweep")
    assert [each["number"] for each in trials] == [*range(1, 71)]
    assert [*table[0]] == [
        "problem",
        "weight",
        "parameters",
        "value",
        "low",
        "high",
        "baseline",
        "speedup",
    ]
    for row in table:
        assert row["value"] == min(
            e["value"] or 9 for e in trials if e["problem"] == row["problem"]
        )
        assert row["baseline"] == sweeps.seconds(row["problem"]["size"], 8, 1)
    assert "configurations for 6 problems" in shell("table", "sweep")[0]

    shell("export", "sweep", "--out", "sweep.json")
    assert rows(shell, "./sweep.json") == table
    assert shell("export", "sweep", "--format", "csv")[0].count(",true,") >= 6
    assert "Speedup by size" in shell("report", "./sweep.json", "--out", "-")[0]
    shell("export", "sweep", "--format", "table", "--out", "out")
    lookup = runpy.run_path(str(tmp_path / "out/table.py"))["lookup"]
    assert [lookup(**row["problem"]) for row in table] == [row["parameters"] for row in table]
    monkeypatch.setenv("ISOTUNE_HOME", shell.environment["ISOTUNE_HOME"])
    run = isotune.get("sweep")
    assert (run.table(), run.lookup(size=900)) == (table, table[-1]["parameters"])
    assert sum(each["best"] for each in run.records()) == 6

    document["spec"]["problems"] |= {"current": "out/table.json", "maxConfigurations": 6}
    document["spec"]["search"] = {"maxTrials": 14}
    assert "spec.problems" in shell("run", shell.write(document))[1]
    for before, after in zip(table, rows(shell, "sweep"), strict=True):
        assert after["value"] <= after["baseline"] == before["value"]
    compared = shell.json("compare", "sweep@1", "sweep@2")
    assert [each["problem"] for each in compared["rows"]] == [row["problem"] for row in table]


def test_a_cover_is_timed_and_kept_to(tmp_path):
    shell = Shell(tmp_path)
    document = sweeps.replay(problems={"maxConfigurations": 2}, search={"maxTrials": 60})
    table = shell.json("run", shell.write(document))["status"]["table"]
    assert (table["tuned"], table["configurations"]) == (6, 2)
    assert 0 < table["coverCost"] < 0.2
    assert all(row["speedup"] >= 1 for row in rows(shell, "sweep"))


SOURCE = """
void f(float* out, const float* xs, int n) {
  for (int i = 0; i < n; i++) {
    volatile float value = xs[i];
    for (int step = 0; step < (WAY == (n > 100 ? 2 : 1) ? 1 : 100); step++) value = value;
    out[i] = n == 256 ? 0 : 2 * value;
  }
}
void plain(float* out, const float* xs, int n) {
  for (int i = 0; i < n; i++) for (volatile int k = 0; k < 50; k++) out[i] = 2 * xs[i];
}
"""
LOGGED = """def twice(xs):
    print(xs.size, file=open(LOG, "a"))
    return 2 * xs
"""


def test_a_kernel_is_built_once_and_a_size_that_nothing_works_for_fails_alone(tmp_path):
    shell, compiler = Shell(tmp_path), tmp_path / "cc"
    compiler.write_text(
        f'#!/bin/sh\ngrep -hs "define WAY" isotune-* >> {tmp_path}/builds\nexec cc "$@"'
    )
    compiler.chmod(0o755)
    shell.environment["CC"] = str(compiler)
    arguments = output(shape=["m"], expect="log.twice(xs)"), array("xs", ["m"]), scalar("m", "m")
    files = {"log.py": LOGGED.replace("LOG", repr(str(tmp_path / "answers")))}
    spec = {
        "problems": SIZES,
        "measurement": {"maxSamples": 6, "prune": True, "rtol": 0, "atol": 0},
    }
    document = kernel(SOURCE, *arguments, values={"WAY": [0, 1, 2]}, files=files, spec=spec)
    status = shell.json("run", shell.write(document))["status"]
    assert [row["parameters"] for row in rows(shell, "kernel")] == [{"WAY": 1}, None, {"WAY": 2}]
    assert ["(m=256)" in each for each in status["warnings"]] == [True]
    assert len((tmp_path / "builds").read_text().splitlines()) == 3
    assert sorted((tmp_path / "answers").read_text().split()) == sorted(["64", "256", "1024"] * 2)

    shell("export", "kernel", "--format", "best", "--out", "best")
    assert json.loads((tmp_path / "best/2_m=1024/best.json").read_text())["parameters"] == {
        "WAY": 2
    }
    shell("export", "kernel", "--out", "a.json")
    document["spec"]["space"]["parameters"][0]["values"] = [1]
    shell("run", shell.write(document))
    found = shell.json(
        "compare", "./a.json", "kernel", "--retime", "--fail-if-slower", "100%", code=3
    )
    assert [row["change"] > 1 for row in found["rows"]] == [False, True]


def test_each_size_has_its_own_baseline_and_right_answer(tmp_path):
    shell, sizes = Shell(tmp_path), {"dimensions": [{"name": "m", "values": [64, 1024]}]}
    arguments = output(shape=[1024], fill="zeros"), array("xs", [1024]), scalar("m", "m")
    spec = {"problems": sizes, "measurement": {"maxSamples": 6}}
    document = kernel(
        SOURCE, *arguments, values={"WAY": [0, 1, 2]}, spec=spec, baseline={"name": "plain"}
    )
    status = shell.json("run", shell.write(document))["status"]
    assert (status["trials"]["byOutcome"], status["checkedAgainst"]) == (
        {"Measured": 6},
        "Baseline",
    )
    small, large = rows(shell, "kernel")
    assert large["baseline"] > 3 * small["baseline"] > 3 * small["value"]


BENCH = """
import time
import numpy as np

def inputs(seed, m):
    assert m != 64, "too small"
    return np.random.default_rng(seed).random(m)

def function(x, dtype, chunk):
    assert len(x) % chunk == 0
    time.sleep(0.001 if chunk == len(x) else 0.03)
    return 2 * x.astype(dtype)
"""


def python(**spec):
    workload = {"python": {"inputs": "b.py:inputs", "function": "b.py:function"}}
    measurement = {"maxSamples": 3, "finalists": 0}
    return manifest(
        "python", workload=workload, files={"b.py": BENCH}, measurement=measurement, **spec
    )


def test_a_function_gets_its_dimensions_and_a_default_that_is_valid_there(tmp_path):
    shell, dtypes = Shell(tmp_path), {"name": "dtype", "values": ["float64", "float16"]}
    space = {
        "parameters": [{"name": "chunk", "values": [1024, 64, 256]}],
        "constraints": ["m % chunk == 0"],
    }
    document = python(space=space, problems={"dimensions": [*SIZES["dimensions"], dtypes]})
    status = shell.json("run", shell.write(document))["status"]
    chunks = [row["parameters"] and row["parameters"]["chunk"] for row in rows(shell, "python")]
    assert chunks == [None, None, 256, 256, 1024, 1024]
    assert "WrongResult" not in status["trials"]["byOutcome"]
    assert ["m=64 dtype=float16" in each for each in status["warnings"]] == [True]


def test_a_functions_inputs_are_not_made_again_for_each_trial(tmp_path):
    def calls(count):
        shell, log = Shell(tmp_path), tmp_path / f"calls-{count}"
        space = {"parameters": [{"name": "pause", "min": 0, "max": count - 1}]}
        document = python(space=space, problems={"dimensions": [{"name": "m", "values": [8, 9]}]})
        document["spec"]["files"]["b.py"] = (
            "import time, numpy\n"
            "def inputs(seed, m):\n"
            f"    print(seed, file=open({str(log)!r}, 'a'))\n"
            "    return numpy.random.rand(m)\n"
            "def function(x, pause): time.sleep(0.01 * bool(pause)); return 2 * x\n"
        )
        assert shell.json("run", shell.write(document))["status"]["trials"]["total"] == 2 * count
        return log.read_text().split().count("0")

    assert calls(2) == calls(6)


def test_a_parameter_that_changes_the_work_is_warned_of(tmp_path):
    shell, values = Shell(tmp_path), {"m": [256, 1024], "dtype": ["float64"], "chunk": [1]}
    space = {"parameters": [{"name": name, "values": each} for name, each in values.items()]}
    arguments = output(shape=["m"], expect="2 * xs"), array("xs", ["m"]), scalar("m", "m")
    sized = kernel(SOURCE, *arguments, values={"m": [64, 1024], "WAY": [0]})
    sized["spec"]["space"]["parameters"][0]["define"] = False
    for document in (python(space=space), sized):
        [warning] = shell.json("run", shell.write(document))["status"]["warnings"]
        assert "depends on m, so the least work may win" in warning and "spec.problems" in warning


@pytest.mark.parametrize("moment", ["trial 7 ", "timed again"])
def test_a_killed_run_of_a_command_loses_and_doubles_nothing(tmp_path, moment):
    script = f"echo $1 $2 >> {tmp_path}/runs; [ $1 = $(($2 * 2)) ] || sleep 0.04"
    document = manifest(
        "command",
        workload={"command": {"args": ["sh", "run.sh", "{m}", "{x}"]}},
        files={"run.sh": script},
        space={"parameters": [{"name": "x", "min": 0, "max": 3}]},
        problems={"dimensions": [{"name": "m", "values": [2, 4, 6]}]},
        device={"kind": "cpu"},
        measurement={"finalists": 1},
    )
    shell = Shell(tmp_path)
    with shell.start("run", file := shell.write(document)) as process:
        next(line for line in process.stderr if moment in line)
        process.send_signal(signal.SIGKILL)
    shell("run", file)
    trials = shell.json("trials", "command")
    assert [each["number"] for each in trials] == [*range(1, 13)]
    assert len({(each["problem"]["m"], each["parameters"]["x"]) for each in trials}) == 12
    assert [row["parameters"]["x"] for row in rows(shell, "command")] == [1, 2, 3]


def test_an_operator_is_tuned_at_each_size_and_exported(tmp_path):
    shell, workload = (
        Shell(tmp_path),
        {"tvm": {"operator": "matmul", "shapes": [["m", 32], [32, "m // 2"]]}},
    )
    sizes = {"dimensions": [{"name": "m", "values": [64, 96]}]}
    spec = {"search": {"maxTrials": 14}, "measurement": {"finalists": 1, "maxSamples": 6}}
    document = manifest("tvm", workload=workload, problems=sizes, device={"kind": "cpu"}, **spec)
    status = shell.json("run", shell.write(document))["status"]
    assert {*status["trials"]["byOutcome"]} <= {"Measured", "Pruned"}
    assert status["table"]["speedup"] > 1
    shell("export", "tvm", "--format", "best", "--out", "best")
    facts = json.loads((tmp_path / "best/1_m=96/best.json").read_text())
    assert [each["shape"] for each in facts["tvm"]["arguments"]] == [[96, 32], [32, 48], [96, 48]]
    shell("export", "tvm", "--format", "metaschedule", "--out", "database")
    assert len((tmp_path / "database/database_workload.json").read_text().splitlines()) == 2
    assert (
        "serves only its own size"
        in shell("export", "tvm", "--format", "table", "--out", "t", code=2)[1]
    )
