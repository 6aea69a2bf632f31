"""Released versions of isotune: their source, and what they stored and promised.

Each release has a folder of fixtures in tests/compatibility, named for its commit. This makes one:

    python -m tests.support.releases COMMIT
"""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from isotune_runner.devices import host
from tests.support.kernel_manifests import array, kernel, output
from tests.support.processes import wait_until
from tests.support.runs import REPOSITORY, manifest
from tests.support.shell import Shell

FIXTURES = REPOSITORY / "tests" / "compatibility"
RELEASES = sorted(each.parent.name for each in FIXTURES.glob("*/ledger.sql"))
# A run goes on only on the model of device that it began on, so each machine puts its own here.
_MODEL = "the processor of the machine that made this"
_SOURCE = """#include <unistd.h>
void f(float* out, const float* xs) {
  usleep(1000 * PAUSE);
  for (int i = 0; i < 64; i++) out[i] = PAUSE == 3 ? 0 : 2 * xs[i];
}
"""


def _doubling(name, pauses):
    arguments = output(expect="2 * xs"), array("xs")
    spec = {"measurement": {"maxSamples": 6, "finalists": 2}, "search": {"strategy": "grid"}}
    document = kernel(_SOURCE, *arguments, values={"PAUSE": pauses}, spec=spec)
    return document | {"metadata": {"name": name}}


def source_of(commit, folder):
    """Returns the variables with which a process runs that commit's code."""
    archive = subprocess.run(["git", "archive", commit], cwd=REPOSITORY, capture_output=True)
    assert not archive.returncode, (
        f"this needs the history: git fetch --unshallow\n{archive.stderr}"
    )
    subprocess.run(["tar", "x", "-C", folder], input=archive.stdout, check=True)
    return {"PYTHONPATH": f"{folder}/operator:{folder}/runner-image"}


def restore_ledger(release, file):
    file.parent.mkdir(exist_ok=True)
    dump = (FIXTURES / release / "ledger.sql").read_text()
    with closing(sqlite3.connect(file)) as database:
        database.executescript(dump.replace(_MODEL, host.model()))


def public_names(release, tree, variables, folder):
    """Of the source in `tree`, which `variables` select, reading that release's ledger."""
    restore_ledger(release, folder / "home" / "ledger.db")
    script = Path(__file__).with_name("public_names.py")
    command = [sys.executable, "-P", script, tree, FIXTURES / release]
    environment = Shell(folder).environment | variables
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment))


def _make_fixtures(commit, work):
    (tree := work / "tree").mkdir()
    (fixtures := FIXTURES / commit).mkdir(exist_ok=True)
    shell = Shell(work)
    shell.environment |= (variables := source_of(commit, tree))
    runs = {
        "finished": _doubling("finished", [4, 1, 3, 2]),
        "interrupted": _doubling("interrupted", [*range(40, 48)]),
        "tvm": manifest("tvm", size=16, device={"kind": "cpu"}, search={"maxTrials": 3}),
    }
    for name, document in runs.items():
        (file := fixtures / f"{name}.json").write_text(json.dumps(document, indent=1) + "\n")
        with shell.start("run", file) as process:
            if name == "interrupted":
                wait_until(lambda: any("interrupted" in e and "Measured" in e for e in _rows(work)))
                process.send_signal(signal.SIGINT)
            process.communicate()
    shell("export", "finished", "--out", work / "export.json")
    texts = {
        "export.json": (work / "export.json").read_text(),
        "ledger.sql": "\n".join(_dump(work)),
    }
    for name, text in texts.items():
        text = text.replace(host.model(), _MODEL).replace(os.uname().nodename + "/", "host/")
        (fixtures / name).write_text(text.rstrip() + "\n")
    (reading := work / "reading").mkdir()
    names = public_names(commit, tree, variables, reading)
    (fixtures / "public-names.json").write_text(json.dumps(names, indent=0) + "\n")


def _dump(work):
    with closing(sqlite3.connect(work / "home" / "ledger.db")) as database:
        return [*database.iterdump()]


def _rows(work):
    query = "select name || outcome from runs join trials on trials.run = runs.uid"
    with closing(sqlite3.connect(work / "home" / "ledger.db")) as database:
        return [row for (row,) in database.execute(query)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        _make_fixtures(sys.argv[1], Path(temporary))
