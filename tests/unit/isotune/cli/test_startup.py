"""What `--help` and `validate` load. benchmarks/startup.py times them."""

import json
import subprocess
import sys

from tests.support.runs import REPOSITORY, manifest

HEAVY = {"aiohttp", "alembic", "asyncio", "kubernetes", "numpy", "rich", "scipy", "sqlalchemy"}
HEAVY |= {"altair", "isotune_runner", "jinja2", "kopf", "ml_dtypes", "torch", "tvm"}
SCRIPT = """
import json, linecache, sys
from isotune.cli import main

for sys.argv[1:] in json.loads(sys.argv[1]):
    try:
        main()
    except SystemExit as end:
        assert not end.code, sys.argv
print(json.dumps([list(sys.modules), list(linecache.cache)]))
"""


def loaded(*commands):
    """The modules that they import, and the files whose source they read through `inspect`."""
    command = [sys.executable, "-c", SCRIPT, json.dumps(commands, default=str)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    modules, sources = json.loads(output.splitlines()[-1])
    return set(modules), sources


def test_help_loads_no_model_and_no_heavy_package():
    modules, _ = loaded(["--help"])
    assert "isotune.cli.app" in modules
    assert not modules & (HEAVY | {"isotune.schema.model", "yaml"})


def test_validate_loads_no_heavy_package_and_reads_no_docstring(tmp_path):
    cache = {"tune_params_keys": ["a"], "cache": {"1": {"a": 1, "time": 2.5}}}
    replay = manifest(workload={"replay": {"file": "a"}}, files={"a": json.dumps(cache)})
    (tmp_path / "replay.json").write_text(json.dumps(replay))
    paths = [*(REPOSITORY / "examples").rglob("*.yaml"), tmp_path / "replay.json"]
    modules, sources = loaded(*(["validate", path] for path in paths))
    assert "isotune.space.recordings" in modules
    assert not modules & HEAVY
    assert not sources
