import gzip
import json
import uuid

import pytest

from isotune.cli.compare import compare_runs
from isotune.protocol.subcommands import Retimed, RetimedWinner
from isotune.results.comparison import compare_retimed
from isotune.runs.errors import CommandError
from isotune.runs.sources import public_json
from isotune.schema.status import Best, Condition, DeviceUse, Status
from tests.support.runs import COMMAND, START, tuning_run

DISTURBED = Condition(
    type="Isolated",
    status="False",
    reason="Disturbed",
    message="",
    last_transition_time=START,
    observed_generation=1,
)


def run(value, margin=0.005, model="H100", goal="minimize", metric="time", **status):
    bounds = {"low": value * (1 - margin), "high": value * (1 + margin)} if margin else {}
    best = Best(trial=1, value=value, metric=metric, unit="s", display="", **bounds)
    device = DeviceUse(id="d", kind="cuda", model=model, trials=1)
    status = Status(**{"phase": "Succeeded", "best": best, "devices": [device]} | status)
    spec = {"workload": COMMAND, "objective": {"metric": metric, "goal": goal}}
    return tuning_run(uid=str(uuid.uuid4()), **spec).model_copy(update={"status": status})


def compared(a, b, limit="3%", names=("a", "b"), as_json=True):
    class Runs:
        run = {"a": a, "b": b}.get

    return compare_runs(Runs, names, limit, as_json=as_json)


@pytest.mark.parametrize(
    ("b", "verdict", "code"),
    [
        (run(0.5), "Faster", 0),
        (run(1.02), "Same", 0),
        (run(1.031), "Slower", 4),
        (run(1.05), "Slower", 3),
        (run(1.05, margin=0.1), "Same", 4),
        (run(2.0, margin=None), "Slower", 4),
        (run(2.0, model="T4"), "Slower", 4),
        (run(0.5, phase="Running"), "Faster", 4),
        (run(0.5, conditions=[DISTURBED]), "Faster", 4),
    ],
)
def test_the_gate_passes_or_fails_only_on_clear_evidence(capsys, b, verdict, code):
    assert compared(run(1.0), b) == code
    assert json.loads(capsys.readouterr().out)["verdict"] == verdict
    assert compared(run(1.0), b, limit=None) == 0


@pytest.mark.parametrize(
    ("margin", "words"),
    [(0.01, "B is the same as A"), (0.17, "Can't tell whether"), (None, "Can't tell whether")],
)
def test_only_a_narrow_interval_shows_sameness(capsys, margin, words):
    a, b = run(1.0, margin), run(0.99, margin)
    compared(a, b, as_json=False)
    assert f"\n{words}" in capsys.readouterr().out
    compared(a, b)
    found = json.loads(capsys.readouterr().out)
    assert (found["verdict"], found["conclusive"]) == ("Same", margin == 0.01)


def test_a_run_cant_pass_against_itself_or_its_own_export(tmp_path, capsys):
    (path := tmp_path / "a.json").write_text(json.dumps(public_json(same := run(1.0))))
    for names in (("a", "b"), (str(path), "b")):
        assert compared(same, same, names=names) == 4
        assert "the same run" in json.loads(capsys.readouterr().out)["doubts"][0]
    best = same.status.best.model_copy(update={"trial": 2})
    later = same.model_copy(update={"status": same.status.model_copy(update={"best": best})})
    assert compared(same, later) == 0
    assert "the same run" in json.loads(capsys.readouterr().out)["notes"][0]


def test_less_of_what_is_maximized_is_worse(capsys):
    a, b = (run(value, goal="maximize", metric="gflops") for value in (200.0, 100.0))
    assert compared(a, b, as_json=False) == 3
    assert "B is worse than A: +100.0%" in capsys.readouterr().out


def test_other_devices_and_versions_are_named(capsys):
    a, b = run(1.0, versions={"triton": "3"}), run(1.0, model="T4", versions={"triton": "4"})
    b.status.versions["cc"] = "gcc 14"
    compared(a, b, as_json=False)
    said = capsys.readouterr().out
    assert "A ran on H100, and B on T4" in said and "triton was 3 in A, and 4 in B" in said
    assert "cc was not recorded in A, and gcc 14 in B" in said


@pytest.mark.parametrize(
    "save", [str.encode, lambda t: t.encode("utf-16"), lambda t: gzip.compress(t.encode())]
)
def test_an_export_stands_for_a_run_unless_it_is_cut_short(tmp_path, save):
    content = save(json.dumps(public_json(run(1.0)) | {"trials": []}))
    (path := tmp_path / "a.json").write_bytes(content)
    assert compared(None, run(2.0), names=(str(path), "b")) == 3
    path.write_bytes(content[:-20])
    with pytest.raises(CommandError, match="not a whole exported run"):
        compared(None, run(2.0), names=(str(path), "b"))


@pytest.mark.parametrize(
    ("b", "limit", "words"),
    [
        (run(1.0), "3", "such as 3%"),
        (run(1.0), "nan%", "such as 3%"),
        (run(1.0, best=None), None, "no best"),
        (run(0.0), None, "needs over 0"),
        (run(1.0, metric="loss"), None, "must agree"),
    ],
)
def test_what_cant_be_compared_is_bad_input(b, limit, words):
    with pytest.raises(CommandError, match=words) as stop:
        compared(run(1.0), b, limit)
    assert stop.value.code == 2


def of(name="matmul", **spec):
    return tuning_run(name, uid=str(uuid.uuid4()), **spec).model_copy(
        update={"status": run(1.0).status}
    )


def softmax(**fields):
    return {"workload": {"tvm": {"operator": "softmax", "shapes": [[8, 8]]} | fields}}


@pytest.mark.parametrize(
    ("spec", "doubts"),
    [
        ({"workload": COMMAND}, ["The workload was tvm in A, and command in B."]),
        (softmax(operator="layer_norm"), ["tvm.operator was softmax in A, and layer_norm in B."]),
        (softmax(shapes=[[8, 4]]), ["tvm.shapes was [[8, 8]] in A, and [[8, 4]] in B."]),
        (softmax(dtype="float16"), ["tvm.dtype was float32 in A, and float16 in B."]),
        (softmax(attributes={"axis": 0}), ["tvm.attributes.axis was -1 in A, and -2 in B."]),
        ({"measurement": {"cache": "warm"}}, ["measurement.cache was cold in A, and warm in B."]),
        ({"measurement": {"clock": "wall"}}, ["measurement.clock was device in A, and wall in B."]),
        ({"measurement": {"cache": "cold", "clock": "device"}}, []),
        (softmax(attributes={"axis": 1}, fastMath=True), []),
    ],
)
def test_another_problem_cant_pass_the_gate(capsys, spec, doubts):
    assert compared(of(**softmax()), of(**softmax() | spec)) == (4 if doubts else 0)
    assert json.loads(capsys.readouterr().out)["doubts"] == doubts


def test_other_sizes_are_noted_and_the_runs_are_named(capsys):
    def sized(name, size):
        argument = {"name": "x", "dtype": "float32", "shape": [size], "role": "output"}
        kernel = {"language": "c", "file": "k.c", "name": "k", "arguments": [argument]}
        parameters = [{"name": "N", "values": [size]}, {"name": "TILE", "values": [size, 1]}]
        return of(name, workload={"kernel": kernel}, space={"parameters": parameters})

    assert compared(sized("old", 8), sized("new", 4)) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["a"]["name"], found["b"]["name"]) == ("old@1", "new@1")
    assert found["notes"] == [
        "The parameter N was 8 in A, and 4 in B.",
        "The shape of x was [8] in A, and [4] in B.",
    ]


def test_an_opencl_devices_default_cache_is_not_guessed():
    status = run(1.0, devices=[DeviceUse(id="d", kind="opencl", model="PoCL", trials=1)]).status
    a, b = (of(measurement=each) for each in ({}, {"cache": "cold"}))
    assert compared(*(each.model_copy(update={"status": status}) for each in (a, b))) == 4


def test_an_export_in_a_legacy_encoding_is_named_as_such(tmp_path):
    text = json.dumps(public_json(run(1.0)) | {"trials": [], "note": "é"}, ensure_ascii=False)
    (path := tmp_path / "a.json").write_text(text, "cp1252")
    with pytest.raises(CommandError, match="is not UTF-8 text; save it as UTF-8"):
        compared(None, run(2.0), names=(str(path), "b"))


@pytest.mark.parametrize(
    ("of_a", "of_b", "now", "gate", "named"),
    [
        ({"lib": "1"}, {"lib": "1"}, {"lib": "1"}, "Passed", False),
        ({"lib": "1"}, {"lib": "1"}, {"lib": "2"}, "Passed", True),
        ({"lib": "1"}, {"lib": "2"}, {"lib": "2"}, "Inconclusive", True),
        ({}, {"/lib.h": "2"}, {"/lib.h": "2"}, "Inconclusive", True),
    ],
)
def test_retiming_cant_pass_a_difference_that_it_did_not_time(of_a, of_b, now, gate, named):
    numbers = {"value": 1, "low": 1, "high": 1, "disturbed": 0, "seen": "", "warnings": []}
    side = RetimedWinner(**numbers, versions=now, checked_against="Expect")
    timed = Retimed(a=side, b=side, rounds=10, change=0, low=-0.01, high=0.01)
    a, b = run(1.0, versions=of_a, conditions=[DISTURBED]), run(2.0, versions=of_b)
    found = compare_retimed(a, b, timed, "H100")
    assert (found.gate(0.05), "lib" in str(found.doubts + found.notes)) == (gate, named)


def test_code_that_both_runs_took_from_one_place_is_named(capsys):
    a, b = (run(1, versions={"/checkout/ops.py": "1", "/k.h": each}) for each in "12")
    assert compared(a, b) == 0
    differing, shared = json.loads(capsys.readouterr().out)["notes"]
    assert differing.endswith("differ in files: /k.h.")
    assert shared.endswith("no change in them is judged: /checkout/ops.py.")
