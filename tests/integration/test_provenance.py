"""A run notices what has changed outside its manifest, and uses what lies beside that."""

import asyncio
import os
import subprocess
import sys

import pytest
from aiohttp.test_utils import TestServer

from isotune.ledger.routes import runner_application
from isotune.ledger.runners import Identity
from isotune.protocol.provenance import Provenance
from isotune_runner.devices import backend
from tests.support.kernel_manifests import kernel, output
from tests.support.runs import COMMAND, UID, Scene, manifest
from tests.support.shell import Shell


@pytest.fixture
def isotune(tmp_path):
    (tmp_path / "tune").mkdir()
    return Shell(tmp_path / "tune")


def test_a_header_above_the_manifest_is_used_and_watched(isotune, tmp_path):
    (tmp_path / "src").mkdir()
    (header := tmp_path / "src/x.h").write_text("#define ONE 1")
    body = "void f(float *out) { for (int i = 0; i < 64; i++) out[i] = ONE; }"
    (isotune.folder / "x.c").write_text(f'#include "../src/x.h"\n{body}')

    def run(*values):
        spec = {"measurement": {"maxSamples": 2, "finalists": 0}}
        document = kernel("", output(expect="1"), file="./x.c", values={"X": [*values]}, spec=spec)
        del document["spec"]["files"]
        return isotune("run", isotune.write(document))[1]

    run(1)
    assert "Resuming kernel after 1 trial" in run(0, 1)
    header.write_text("#define ONE (2 - 1)")
    assert f"kernel@2 is a new revision, because {header} has changed." in run(0, 1)
    first, second = (each["status"] for each in isotune.json("list"))
    assert (first["trials"]["total"], first["phase"], second["phase"]) == (2, *["Succeeded"] * 2)
    one, other = first["versions"], second["versions"]
    assert [name for name in one if one[name] != other[name]] == [str(header)]
    assert one["cc"] == subprocess.getoutput("cc --version").splitlines()[0]


def test_a_header_that_goes_missing_is_no_candidates_fault(isotune, tmp_path):
    (header := tmp_path / "x.h").write_text("#define ONE 1")
    (once := tmp_path / "once").touch()
    source = f"""#include <stdio.h>
    #include "{header}"
    void f(float *out) {{ if (!remove("{once}")) remove("{header}"); *out = ONE; }}"""
    spec = {"measurement": {"maxSamples": 2, "finalists": 0}}
    document = kernel(source, output(shape=[1], expect="1"), values={"X": [*range(8)]}, spec=spec)
    assert f"{header} has gone" in isotune("run", file := isotune.write(document), code=1)[1]
    header.write_text("#define ONE 1")
    assert isotune.json("run", file)["status"]["trials"]["byOutcome"] == {"Measured": 8}
    assert len(isotune.json("list")) == 1


def test_a_compiled_program_beside_the_manifest_is_a_command(isotune):
    def build(loss):
        text = f'#include <stdio.h>\nint main() {{ puts("{{\\"loss\\": {loss}}}"); }}'
        command = ["cc", "-xc", "-", "-o", isotune.folder / "bench"]
        subprocess.run(command, input=text, text=True, check=True)

    workload, objective = {"command": {"args": ["./bench"]}}, {"metric": "loss"}
    file = isotune.write(manifest(workload=workload, objective=objective, device={"kind": "cpu"}))
    build(1)
    assert isotune.json("run", file)["status"]["best"]["value"] == 1
    assert "already finished" in isotune("run", file)[1]
    assert "args[0]: ./bench is on this machine" in isotune("validate", file)[1]
    build(2)
    assert isotune.json("run", file)["status"]["best"]["value"] == 2


def cpu_model():
    return backend("cpu").discover()[0].model


async def test_a_pods_runner_that_differs_ends_with_the_cause(tmp_path):
    scene = Scene(tmp_path, workload=COMMAND)
    scene.try_out(scene.join("first", cpu_model(), provenance=Provenance(driver="550")), "a")

    async def authenticate(_):
        return Identity(UID, "later")

    (token := tmp_path / "token").write_text("any")
    async with TestServer(runner_application(scene.ledger, authenticate, len)) as server:
        variables = {"ISOTUNE_LEDGER": str(server.make_url("")), "ISOTUNE_TOKEN_FILE": str(token)}
        runner = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "isotune_runner", "run"),
            env=os.environ | variables,
            stderr=subprocess.PIPE,
        )
        last = (await runner.communicate())[1].decode().splitlines()[-1]
    assert (runner.returncode, scene.summary().total) == (1, 1)
    assert "the driver was 550 and is now absent" in last
    assert scene.summary().warnings == [last]
