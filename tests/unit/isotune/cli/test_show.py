import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from isotune.cli.app import _defaults, app
from isotune.cli.show import list_trials, show_trial
from isotune.runs import sources
from isotune.runs.errors import CommandError
from isotune.runs.sources import source_of
from tests.support.runs import COMMAND, Scene, tuning_run

LOG = "k.c:1: error: \x1b[2J[bold]oops\n" + "x" * 300


def source(folder, goal="minimize"):
    scene = Scene(folder)
    who, objective = scene.join("a"), {"metric": "loss", "goal": goal}
    scene.try_out(who, "failed", None, message=LOG)
    for value in (2.0, -1.0, 3.0):
        scene.try_out(who, str(value), value)
    run = tuning_run(workload=COMMAND, objective=objective)
    return SimpleNamespace(run=lambda _: run, trials=lambda _: iter(scene.trials()))


@pytest.mark.parametrize(
    ("goal", "options", "numbers"),
    [
        ("minimize", {"sort": "value"}, [3, 2, 4, 1]),
        ("maximize", {"sort": "value"}, [4, 2, 3, 1]),
        ("minimize", {"outcomes": ["crashed,BuildFailed"]}, [1]),
    ],
)
def test_trials_are_sorted_and_filtered(tmp_path, capsys, goal, options, numbers):
    list_trials(source(tmp_path, goal), "run", "json", **options)
    assert [each["number"] for each in json.loads(capsys.readouterr().out)] == numbers


def test_one_trial_shows_its_whole_log_as_text(tmp_path, capsys):
    show_trial(source(tmp_path), "run", 1, "text")
    assert capsys.readouterr().out.endswith(LOG.replace("\x1b", " ") + "\n")


def test_an_unknown_trial_or_outcome_is_refused(tmp_path):
    trials = source(tmp_path)
    with pytest.raises(CommandError, match="no trial 9"):
        show_trial(trials, "run", 9, "text")
    with pytest.raises(CommandError, match="choose from Measured"):
        list_trials(trials, "run", "text", ["Fast"])


@pytest.mark.parametrize(
    "command", ["list", "show a", "trials a", "export a", "report a", "compare a b"]
)
@pytest.mark.parametrize(("program", "where"), [("isotune", False), ("/b/kubectl-isotune", True)])
def test_only_kubectl_reads_the_cluster_unasked(monkeypatch, command, program, where):
    def opened(cluster, namespace, context):
        raise CommandError(f"cluster={cluster}")

    monkeypatch.setattr(sources, "open_source", opened)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    with pytest.raises(CommandError, match=f"cluster={where}"):
        app(command.split(), default_map=_defaults(program))


def test_the_installed_plugin_looks_for_a_kubeconfig(tmp_path):
    plugin = Path(sys.executable).with_name("kubectl-isotune")
    environment = os.environ | {"KUBECONFIG": f"{tmp_path}/none", "ISOTUNE_HOME": str(tmp_path)}
    ended = subprocess.run([plugin, "list"], env=environment, capture_output=True, check=False)
    assert ended.returncode == 2 and b"kubeconfig" in ended.stderr


def test_a_hint_about_a_clusters_run_names_its_namespace():
    run = tuning_run()
    run = run.model_copy(update={"metadata": run.metadata.model_copy(update={"namespace": "t"})})
    with pytest.raises(CommandError, match=r"see isotune trials matmul -n t$"):
        show_trial(SimpleNamespace(run=lambda _: run, trials=lambda _: []), "matmul", 9, "text")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("compare mian.json b", "there is no file mian.json"),
        ("report mian.json.gz", "there is no file mian.json.gz"),
        *(
            (command, "only report, table and compare take")
            for command in ("show a.json", "trials a.json", "trials ./a 1", "export a.json.gz")
        ),
    ],
)
def test_a_file_in_place_of_a_run_is_explained(tmp_path, monkeypatch, command, words):
    monkeypatch.setenv("ISOTUNE_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    with pytest.raises(CommandError, match=words):
        app(command.split())


def test_a_run_may_be_named_like_a_file(tmp_path):
    runs = source(tmp_path)
    assert source_of("a.json", lambda: runs) is runs
