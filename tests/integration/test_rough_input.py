"""A home that can't be written, an early Ctrl-C, and what a failed trial's message names."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from isotune.local.store import LocalStore
from tests.support import recordings
from tests.support.runs import manifest
from tests.support.shell import PROGRAM, Shell

# Root writes whatever the mode says, unless it gives up that capability.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override", "--"] if os.getuid() == 0 else []


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("tuned"))
    files = {"cache.json": recordings.cache({"x": 1, "time": 1})}
    shell(
        "run", shell.write(manifest("a", workload={"replay": {"file": "cache.json"}}, files=files))
    )
    return shell.folder / "home"


@pytest.mark.parametrize("is_in_use", [False, True])
def test_a_read_only_home_is_read(tuned, tmp_path, is_in_use):
    shell, home = Shell(tmp_path), shutil.copytree(tuned, tmp_path / "home")
    owner = LocalStore(home)
    if not is_in_use:
        owner.close()
    assert (home / "ledger.db-wal").exists() == is_in_use
    subprocess.run(["chmod", "-R", "a-w", home], check=True)

    def as_a_user(*arguments):
        command = [*AS_A_USER, PROGRAM, *arguments]
        return subprocess.run(command, env=shell.environment, capture_output=True, text=True)

    try:
        assert subprocess.run([*AS_A_USER, "test", "-w", home]).returncode == 1
        done = as_a_user("export", "a")
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["trials"][0]["value"] == 0.001
        assert list(tmp_path.glob("isotune-*")) == []
    finally:
        subprocess.run(["chmod", "-R", "u+w", home], check=True)
        owner.close()


@pytest.mark.parametrize("module", ["typer", "pydantic"])
def test_ctrl_c_during_an_import_prints_nothing(module):
    program = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(event, arguments):
    if event == "import" and arguments[0] == {module!r}:
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
from isotune.cli import main
main()
"""
    command = [sys.executable, "-c", program, "validate", "absent.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (130, "")


def test_a_message_names_files_as_the_manifest_does(tmp_path):
    shell = Shell(tmp_path)
    document = manifest(
        "a",
        workload={"command": {"args": ["sh", "fail.sh", "{dir}"]}},
        files={"fail.sh": 'echo "$PWD/fail.sh in $PWD wrote $1/log, not /tmp/files/x" >&2; exit 1'},
    )
    shell("run", shell.write(document), code=1)
    message = shell.json("trials", "a", "1")["message"]
    assert message.splitlines()[-1] == "fail.sh in . wrote {dir}/log, not /tmp/files/x"
