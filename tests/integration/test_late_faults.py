"""Whole runs in which the fastest candidate is right in its own trial, and wrong in the finals."""

from tests.support.runs import manifest
from tests.support.shell import Shell

# Mode 1 turns wrong once a later candidate has run.
KERNEL = """
#include <stdio.h>
#include <unistd.h>
void twice(const float *in, float *out) {
  usleep(mode == 0 ? 8000 : mode == 1 ? 100 : mode == 2 ? 2000 : 5000);
  int spoiled = !access(FLAG, F_OK);
  if (mode == 2 && !spoiled) fclose(fopen(FLAG, "w"));
  for (int i = 0; i < 64; i++) out[i] = mode == 1 && spoiled ? in[i] : 2 * in[i];
}
"""


def late_fault(folder, **search):
    shape = {"dtype": "float32", "shape": [64]}
    arguments = [
        {"name": "x", **shape},
        {"name": "out", **shape, "role": "output", "expect": "2 * x"},
    ]
    kernel = {"language": "c", "file": "k.c", "name": "twice", "arguments": arguments}
    return manifest(
        "run",
        workload={"kernel": kernel},
        files={"k.c": f'#define FLAG "{folder}/flag"\n{KERNEL}'},
        space={"parameters": [{"name": "mode", "values": [0, 1, 2, 3]}]},
        device={"kind": "cpu"},
        measurement={"maxSamples": 6},
        search={"strategy": "grid", **search},
    )


def test_the_candidate_pruned_beside_it_wins_also_under_a_raised_budget(tmp_path):
    shell = Shell(tmp_path)
    for budget in (3, 4):
        status = shell.json("run", shell.write(late_fault(tmp_path, maxTrials=budget)))["status"]
        assert (status["best"]["parameters"], status["trials"]["total"]) == ({"mode": 2}, budget)
        assert any("trial 2. WrongResult" in each for each in status["warnings"])
    shell("export", "run", "--format", "best", "--out", "best")
    assert '"mode": 2' in (tmp_path / "best" / "best.json").read_text()
    shell("report", "run", "--out", "report.html")
