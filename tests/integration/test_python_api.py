import json
import os
import signal
import subprocess
import sys
import textwrap
from importlib.metadata import version

import numpy as np
import pytest

import isotune
from tests.support import recordings
from tests.support.cluster.shell import eventually
from tests.support.runs import manifest, scripted


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("ISOTUNE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.chdir(tmp_path)


def replay(*rows):
    files = {"cache.json": recordings.cache(*rows, names=("value",))}
    return manifest("replay", workload={"replay": {"file": "cache.json"}}, files=files)


def process_settings():
    return os.sched_getaffinity(0), [signal.getsignal(each) for each in signal.Signals]


async def test_a_run_inside_an_event_loop_leaves_the_caller_as_it_was(capsys):
    document = replay(
        {"value": 1, "time": 3}, {"value": 2, "time": 1}, {"value": 3, "time": "compile"}
    )
    document["spec"]["search"] = {"maxTrials": np.int64(3), "strategy": "grid"}
    before = process_settings()

    run = isotune.run(document)

    assert process_settings() == before
    assert "Tuning replay" in capsys.readouterr().err
    assert run.wait(0).best.parameters == run.status().best.parameters == {"value": 2}
    records = isotune.get("replay").records()
    assert [(each["parameters.value"], each["value"]) for each in records] == [
        (1, 0.003),
        (2, 0.001),
        (3, None),
    ]
    assert [each["best"] for each in records] == [False, True, False]
    assert "isolation.verdict" in records[0] and "isolation" not in records[0]
    assert not any(isinstance(cell, dict | list) for each in records for cell in each.values())


def test_a_failed_run_raises_with_its_status_and_keeps_its_trials(tmp_path, capsys):
    (tmp_path / "-run.json").write_text(json.dumps(replay({"value": 1, "time": "compile"})))
    with pytest.raises(isotune.RunFailed, match="replay failed") as failure:
        isotune.run("-run.json", quiet=True)
    assert failure.value.status.trials.total == 1
    assert capsys.readouterr().err == ""
    assert [each["outcome"] for each in isotune.get("replay@1").records()] == ["BuildFailed"]


def test_bad_input_is_named(tmp_path, capsys):
    (tmp_path / "two.yaml").write_text("kind: TuningRun\n---\nkind: TuningRun\n")
    for given, said in [
        (manifest(search={"maxTrails": 3}), r"^spec\.search\.maxTrails: .*maxTrials"),
        (manifest(search={"target": float("nan")}), "only what JSON can"),
        ("two.yaml", "holds 2 runs"),
        ("kind: TuningRun\nspec: {}", "a path or a dict"),
    ]:
        with pytest.raises(isotune.InputError, match=said):
            isotune.run(given)
    assert capsys.readouterr().err == ""
    with pytest.raises(isotune.InputError, match="no local run absent"):
        isotune.get("absent")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_run_stops_with_its_caller(ending):
    program = f"""
        import signal, isotune
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        try:
            isotune.run({scripted("long", 100_000)})
        except KeyboardInterrupt:
            print(isotune.get("long").status().phase)
    """

    def running():
        try:
            return (run := isotune.get("long")).records() and run
        except isotune.InputError:
            return None

    command = [sys.executable, "-c", textwrap.dedent(program)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as caller:
        try:
            run = eventually(running, timeout=180)
            with pytest.raises(isotune.WaitTimeout, match="long@1 is still Running"):
                run.wait(timeout=0.1)
        finally:
            caller.send_signal(ending)
        assert caller.stdout.read() == ("Suspended\n" if ending == signal.SIGINT else "")
    with pytest.raises(isotune.Error, match="was interrupted"):
        run.wait(timeout=120)


def test_importing_the_package_imports_nothing_else():
    program = "import sys; old = set(sys.modules); import isotune; print(*set(sys.modules) - old)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "isotune\n"
    assert all(getattr(isotune, name).__name__ == name for name in isotune.__all__)
    assert "Status" in dir(isotune) and isotune.__version__ == version("isotune")


def test_a_dict_of_several_runs_is_refused():
    items = [manifest(), manifest()]
    with pytest.raises(isotune.InputError, match="holds 2 runs"):
        isotune.run({"apiVersion": "v1", "kind": "List", "items": items})


def test_numpys_dtypes_are_taken_and_other_objects_are_refused_by_field():
    for dtype in (np.int8, np.dtype("int8")):
        with pytest.raises(isotune.InputError, match=r"^spec\.workload\.tvm\.dtype: .*'int8'"):
            isotune.run(manifest(workload={"tvm": {"operator": "matmul", "dtype": dtype}}))
    for value in (float, {1}, np.floating, np.complex64(1), np.longdouble(1), np.float32("inf")):
        with pytest.raises(isotune.InputError, match=r"^spec\.space\.parameters\[0\]\.values\[1\]"):
            isotune.run(manifest(space={"parameters": [{"name": "x", "values": [1, value]}]}))


def test_a_run_exports_reports_and_compares(tmp_path):
    old, new = (isotune.run(replay({"value": 1, "time": each}), quiet=True) for each in (1, 2))
    assert json.loads(new.export("new.json").read_text())["trials"][0]["value"] == 0.002
    assert (old.export(tmp_path / "winner", "best") / "best.json").exists()
    assert new.report() == tmp_path / "replay@2.html" and "2\xa0ms" in new.report().read_text()
    found = old.compare("new.json", fail_if_slower=0.05)
    assert (found["verdict"], found["change"], found["b"]["name"]) == ("Slower", 1, "replay@2")
    with pytest.raises(isotune.InputError, match="replays a recording"):
        old.compare(new, retime=True)
    with pytest.raises(isotune.InputError, match="format: there is no 'xml'"):
        old.export("a.xml", "xml")
