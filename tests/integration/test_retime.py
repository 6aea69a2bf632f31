"""`isotune compare --retime`. benchmarks/gate.py measures how often it is right."""

import json
import re
import subprocess

import pytest
import yaml

from tests.support import recordings
from tests.support.kernel_manifests import kernel, output
from tests.support.runs import REPOSITORY, manifest
from tests.support.shell import PROGRAM, Shell

SOURCE = """
#include <stdlib.h>
void f(float* out) {
  for (volatile int i = 0; i < %d; i++) {}
  for (int i = 0; i < 64; i++) out[i] = i + !!getenv("GO_WRONG");
}
"""
OUT = output(expect="np.arange(64)")
QUICK = {"maxSamples": 1, "finalists": 0, "warmup": "1ms"}


@pytest.fixture
def isotune(tmp_path):
    return Shell(tmp_path)


def test_the_manuals_recipe_fails_a_slower_kernel_and_checks_both(isotune, tmp_path):
    page = (REPOSITORY / "docs/tasks/gate-changes-in-ci.md").read_text()
    recipe = re.search(r"```sh\n(.*?)```", page, re.S)[1]
    document = kernel("", OUT, spec={"measurement": QUICK}) | {"metadata": {"name": "saxpy"}}
    del document["spec"]["files"]
    (project := tmp_path / "project").mkdir()
    (project / "saxpy.yaml").write_text(yaml.safe_dump(document))
    (project / "k.c").write_text(SOURCE % 1000)
    isotune.environment["PATH"] = f"{PROGRAM.parent}:{isotune.environment['PATH']}"

    def shell(script):
        return subprocess.run(
            ["sh", "-c", script],
            cwd=project,
            env=isotune.environment,
            capture_output=True,
            text=True,
        )

    commit = "git -c user.name=test -c user.email=test@example.com commit -qm kernel"
    made = shell(
        f"git init -q && git add . && {commit} && git update-ref refs/remotes/origin/main @"
    )
    assert made.returncode == 0, made.stderr
    (project / "k.c").write_text(SOURCE % 1_000_000)

    gate = shell(recipe)

    assert gate.returncode == 3, gate.stderr
    assert "timed by turns" in gate.stdout and "Warning:" not in gate.stdout
    isotune.environment["GO_WRONG"] = "1"
    _, said = isotune("compare", "project/main.json", "saxpy", "--retime", code=1)
    assert "A can't be timed again: its winner is now WrongResult: out" in said


def test_a_winner_whose_header_has_changed_is_not_built_with_the_new_one(isotune, tmp_path):
    (header := tmp_path / "steps.h").write_text("#define STEPS 1000")
    source = "#include <steps.h>" + SOURCE.replace("%d", "STEPS")
    document = kernel(source, OUT, compilerOptions=[f"-I{tmp_path}"], spec={"measurement": QUICK})
    isotune("run", isotune.write(document))
    header.write_text("#define STEPS 5000")
    _, said = isotune("compare", "kernel", "kernel", "--retime", code=2)
    assert "A can't be timed again" in said and f"{header} has changed" in said


def printing(name, factor):
    """Its score is exact, and depends on its own script, variable and winner."""
    return manifest(
        name,
        workload={"command": {"args": ["sh", "score.sh", "{x}"]}},
        files={"score.sh": f"""echo '{{"score": '$(($1 * BASE * {factor}))'}}'"""},
        runner={"env": [{"name": "BASE", "value": str(100 + factor)}]},
        space={"parameters": [{"name": "x", "values": [1, 2]}]},
        objective={"metric": "score", "goal": "maximize"},
    )


def test_each_side_has_its_own_files_and_variables_even_from_an_older_export(isotune, tmp_path):
    isotune("run", isotune.write(printing("old", 2), printing("new", 1)))
    older = json.loads(isotune("export", "old")[0])
    del older["definition"], older["winner"]
    (tmp_path / "old.json").write_text(json.dumps(older))

    found = isotune.json("compare", "old.json", "new", "--retime", "--fail-if-slower", "5%", code=3)

    assert (found["a"]["value"], found["b"]["value"], found["rounds"]) == (408, 202, 10)
    assert found["low"] == found["high"] == pytest.approx(408 / 202 - 1)
    assert "B's outputs are not checked." in found["notes"]


def test_what_cant_be_built_is_refused(isotune, tmp_path):
    files = {"cache.json": recordings.cache({"x": 1, "time": 1})}
    replay = manifest("replay", workload={"replay": {"file": "cache.json"}}, files=files)
    isotune("run", isotune.write(replay))
    assert "replays a recording" in isotune("compare", "replay", "replay", "--retime", code=2)[1]

    export = json.loads(isotune("export", "replay")[0])
    export["status"]["devices"][0]["kind"] = "cpu"
    for spec, lacks in [
        (kernel("", OUT)["spec"] | {"files": {}}, "the run's files"),
        (manifest()["spec"], "the winner's recipe"),
    ]:
        (tmp_path / "a.json").write_text(json.dumps(export | {"spec": spec}))
        _, said = isotune("compare", "a.json", "a.json", "--retime", code=2)
        assert f"a.json lacks {lacks}, which a build needs; export the run again" in said
