"""A whole model from a volume, tuned in the cluster and exported from outside it."""

import json

from tests.support import onnx_models
from tests.support.cluster_runs import Runs
from tests.support.runs import manifest


def test_a_model_on_a_volume_is_tuned_and_exported(cluster, namespace, tmp_path):
    runs, file = Runs(cluster, namespace), onnx_models.encoder(tmp_path / "model.onnx")
    runs.kubectl("create", "configmap", "models", f"--from-file={file}")
    runner = {
        "volumes": [{"name": "models", "configMap": {"name": "models"}}],
        "volumeMounts": [{"name": "models", "mountPath": "/models"}],
    }
    workload = {"tvm": {"model": "/models/model.onnx", "inputShapes": {"token.ids": [1, 8]}}}
    spec = {"device": {"kind": "cpu"}, "search": {"maxTrials": 6}, "measurement": {"finalists": 1}}
    status = runs.complete(runs.apply(manifest("model", workload=workload, runner=runner, **spec)))
    assert status["model"]["value"] > 0
    assert status["table"]["tuned"] == status["table"]["problems"] > 1

    export = ("export", "model", "--format", "best", "--out", str(tmp_path / "best"))
    assert "--set model=FILE" in runs.isotune(*export, check=False).stderr
    runs.isotune(*export, "--set", f"model={file}")
    assert json.loads((tmp_path / "best/best.json").read_text())["model"] == status["model"]
