import json
from pathlib import Path

import pytest

from isotune.formats.manifest_yaml import manifest_yaml
from tests.support import tritons
from tests.support.runs import manifest

KERNELS = Path(tritons.__file__).with_name("triton_kernels.py").read_text()


class Tuning(tritons.TritonShell):
    def document(self, space=None, function="double", kernel="double_kernel", more="", **spec):
        (self.folder / "ops.py").write_text(KERNELS + more)
        reference = "twice_and_one" if function.endswith("increment") else "twice"
        names = {"inputs": "inputs", "function": function, "reference": reference}
        python = {field: f"ops.py:{name}" for field, name in names.items()}
        python["triton"] = {"kernel": f"ops.py:{kernel}"}
        parameters = [{"name": name, "values": each} for name, each in (space or {}).items()]
        spec = {"space": {"parameters": parameters}, "measurement": {"finalists": 0}} | spec
        return manifest("run", workload={"python": python}, **spec)

    def write(self, document):
        (self.folder / "run.yaml").write_text(manifest_yaml(document))
        return "run.yaml"

    def tune(self, document):
        status = self.json("run", self.write(document))["status"]
        name = document["metadata"]["name"]
        return status, [*map(json.loads, self("trials", name, "-o", "jsonl")[0].splitlines())]


@pytest.fixture(params=[tritons.OLDEST, tritons.NEWEST])
def each_triton(request, tmp_path):
    return Tuning(tmp_path, request.param)


@pytest.fixture
def newest(tmp_path):
    return Tuning(tmp_path, tritons.NEWEST)
