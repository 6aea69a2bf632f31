"""A whole ONNX model, from its manifest to an export that runs."""

import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from aiohttp import web

from isotune.schema.trial import Candidate
from isotune_runner.workloads.tvm.scheduling import recipes
from tests.support import onnx_models
from tests.support.builder_pods import Site
from tests.support.runs import manifest
from tests.support.shell import Shell

SHAPES = {"token.ids": [2, 12]}
TOKENS = {"token.ids": np.random.default_rng(5).integers(0, 3, (2, 12))}
RUN_IT = """
import sys, numpy as np
from model import Model
np.savez("outputs", **Model()(**np.load("inputs.npz")))
assert not {"tvm", "isotune", "onnx"} & sys.modules.keys()
"""
WITH_STOCK_TVM = """
import sys, numpy as np, tvm, apply
module = apply.scheduled(sys.argv[1])
own = [f for f in module.functions.values() if isinstance(f, tvm.tirx.PrimFunc)]
assert own and all(f.attrs.get("tirx.is_scheduled") for f in own)
machine = tvm.relax.VirtualMachine(tvm.compile(module, apply.TARGET), tvm.cpu())
scores, x1 = machine["main"](tvm.runtime.tensor(np.load("inputs.npz")["token.ids"]))
np.savez("outputs", scores=scores.numpy(), x1=x1.numpy())
"""


def model_run(trials, kind="cpu", shapes=SHAPES, count=1, **spec):
    workload = {"tvm": {"model": "model.onnx"} | ({"inputShapes": shapes} if shapes else {})}
    spec = {"measurement": {"finalists": 0, "maxSamples": 6}} | spec
    search, device = {"maxTrials": trials}, {"kind": kind, "count": count}
    return manifest("model", workload=workload, search=search, device=device, **spec)


def assert_runs(folder, code, model, inputs):
    np.savez(folder / "inputs", **inputs)
    subprocess.run([sys.executable, "-c", code, model], cwd=folder, check=True)
    found = dict(np.load(folder / "outputs.npz"))
    for name, right in onnx_models.answers(model, inputs).items():
        np.testing.assert_allclose(found[name], right, rtol=1e-3, atol=1e-4)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("model"))
    onnx_models.encoder(shell.folder / "model.onnx", external=True)
    run = model_run(12, measurement={"finalists": 2, "maxSamples": 6})
    return shell, shell.json("run", shell.write(run))["status"]


def test_identical_subgraphs_are_one_problem_and_the_whole_is_timed(tuned):
    shell, status = tuned
    rows = shell.json("table", "model")["rows"]
    calls = {each["problem"]["subgraph"].rpartition("_")[0]: each["weight"] for each in rows}
    assert calls["matmul_add_relu"] == 2
    assert status["table"]["tuned"] == len(rows)
    assert status["trials"]["total"] == 12
    assert status["trials"]["byOutcome"].keys() <= {"Measured", "Pruned"}
    assert min(status["model"][each] for each in ("value", "untuned", "onnxruntime")) > 0
    assert not status["warnings"]
    recorded = {each.rpartition("/")[2] for each in status["versions"]}
    assert {"model.onnx", "weights.bin", "onnxruntime"} <= recorded

    assert "onnxruntime" in shell("table", "model")[0]
    shell("report", "model")
    assert "matmul_add_relu" in (shell.folder / "model.html").read_text()


def test_no_weight_is_in_the_ledger(tuned):
    shell, _ = tuned
    weights = (shell.folder / "weights.bin").read_bytes()
    stored = b"".join(each.read_bytes() for each in (shell.folder / "home").glob("ledger.db*"))
    assert weights[-64:] not in stored
    exported, _ = shell("export", "model")
    default = next(e for e in json.loads(exported)["winners"] if e["default"])
    module, _ = recipes.origin(Candidate.model_validate(default))
    assert "metadata" not in module.script(show_meta=True)


def test_its_exports_run_in_a_fresh_process(tuned):
    shell, _ = tuned
    for format, code in (("best", RUN_IT), ("metaschedule", WITH_STOCK_TVM)):
        shell("export", "model", "--format", format, "--out", format)
        assert_runs(shell.folder / format, code, shell.folder / "model.onnx", TOKENS)


def test_other_weights_are_refused_by_export_and_make_a_new_revision(tuned, tmp_path):
    shell = Shell(tmp_path)
    shutil.copytree(tuned[0].folder / "home", tmp_path / "home")
    onnx_models.encoder(tmp_path / "model.onnx", external=True, seed=1)
    export = ("export", "model", "--format", "best", "--out", "best")
    assert (
        "is not the model that the run had"
        in shell(*export, "--set", "model=model.onnx", code=2)[1]
    )

    shell.folder = tuned[0].folder
    assert "already finished" in shell("run", "run.yaml")[1]
    weights = shell.folder / "weights.bin"
    before = weights.read_bytes()
    try:
        weights.write_bytes((tmp_path / "weights.bin").read_bytes())
        assert "weights.bin has changed" in shell("run", "run.yaml")[1]
    finally:
        weights.write_bytes(before)


@pytest.mark.parametrize(("kind", "trials"), [("cpu", 1), ("opencl", 7)])
def test_a_small_budget_gives_a_model_that_runs(tmp_path, kind, trials):
    shell, file = Shell(tmp_path), onnx_models.convolutional(tmp_path / "model.onnx")
    status = shell.json("run", shell.write(model_run(trials, kind, shapes=None)))["status"]
    assert status["trials"]["byOutcome"].keys() <= {"Measured", "Pruned"}
    assert any("keep their default" in each for each in status["warnings"]) == (trials == 1)
    shell("export", "model", "--format", "best", "--out", "best")
    image = np.random.default_rng(0).normal(size=(1, 3, 12, 10)).astype("f4")
    assert_runs(tmp_path / "best", RUN_IT, file, {"image": image})


def test_two_runs_are_compared_by_their_whole_latency(tuned):
    shell, status = tuned
    assert shell.json("compare", "model@1", "model@1")["a"]["value"] == status["model"]["value"]
    assert "--retime" not in shell("compare", "model@1", "model@1")[0]


def test_an_interrupted_run_goes_on_to_a_model_that_runs(tmp_path):
    shell, file = Shell(tmp_path), onnx_models.encoder(tmp_path / "model.onnx")
    with shell.start("run", shell.write(model_run(500))) as process:
        assert any("trial " in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    export = ("export", "model", "--format", "best", "--out", "best")
    assert "has not succeeded" in shell(*export, code=1)[1]
    assert shell("table", "model")[0].split()[:2] == ["SUBGRAPH", "CALLS"]

    before = shell.json("trials", "model")
    status = shell.json("run", shell.write(model_run(len(before) + 2)))["status"]
    assert status["trials"]["total"] == len(before) + 2
    after = {each["key"]: each["value"] for each in shell.json("trials", "model")}
    assert all(after[each["key"]] == each["value"] for each in before)
    shell(*export)
    assert_runs(tmp_path / "best", RUN_IT, file, TOKENS)


def test_two_runners_share_one_model(tmp_path):
    shell = Shell(tmp_path)
    onnx_models.encoder(tmp_path / "model.onnx")
    status = shell.json("run", shell.write(model_run(30, count=2)))["status"]
    assert [each["trials"] > 0 for each in status["devices"]] == [True, True]
    assert status["model"]["value"] > 0


async def test_a_builder_pod_compiles_a_models_subgraphs(tmp_path, monkeypatch):
    monkeypatch.setenv("ISOTUNE_BUILD_CACHE", "")
    onnx_models.encoder(file := tmp_path / "model.onnx")
    run, built = model_run(60, builders={"count": 1}), []
    run["spec"]["workload"]["tvm"]["model"] = str(file)

    @web.middleware
    async def noting(request, handler):
        reply = await handler(request)
        built.extend(json.loads(reply.body).get("entries", ()) if request.path == "/build" else ())
        return reply

    async with Site(tmp_path, run) as site:
        await site.add_pod(middleware=noting)
        trials, summary = await site.tune()
    assert built and len(trials) == 60 and summary.table.model.value > 0
    assert not [each for each in summary.warnings if "builder" in each]


def test_sizes_that_no_memory_holds_are_refused(tmp_path):
    shell = Shell(tmp_path)
    onnx_models.encoder(tmp_path / "model.onnx")
    run = model_run(1, shapes={"token.ids": [10**7, 10**7]})
    assert "inputShapes: the model's tensors don't fit" in shell("run", shell.write(run), code=2)[1]


def test_a_model_that_tvm_reads_otherwise_is_refused_before_any_trial(tmp_path):
    """With no tolerance, the polynomial for erf is not onnxruntime's."""
    shell, inputs = Shell(tmp_path), {"x": (onnx_models.FLOAT, [64, 64])}
    nodes = [onnx_models.node("Erf", ["x"], ["smooth"])]
    onnx_models.save(tmp_path / "model.onnx", nodes, inputs, ["smooth"])
    run = model_run(9, shapes=None, measurement={"rtol": 0.0, "atol": 0.0})
    status = shell.json("run", shell.write(run), code=2)["status"]
    [failed] = [each for each in status["conditions"] if each["type"] == "Failed"]
    assert "not onnxruntime's (smooth: " in failed["message"]
    assert not status["trials"]["total"]
