import csv
import errno
import gzip
import io
import json
import os
from types import SimpleNamespace

import jsonschema
import pytest

from isotune.runs.errors import CommandError
from isotune.runs.export import export
from isotune.runs.html_report import report
from isotune.schema.status import ResultsAccess, Status
from isotune.schema.trial import Final, Outcome, Trial
from isotune.space.recordings import read_recording
from tests.support import made_up_runs
from tests.support.recordings import public_file
from tests.support.runs import START, result, tuning_run

KEY = "the-key-to-the-trials"
MESSAGE = '=1+1, said "é"\r\nsecond line'
FAILURES = [each for each in Outcome if each not in (Outcome.MEASURED, Outcome.PRUNED)]


def trial(number, found, **parameters):
    samples = [found.value] if found.value else []
    fields = dict(found) | {"started_at": START, "samples": samples}
    return Trial(number=number, key=str(number), parameters=parameters, device="d", **fields)


class OneRun:
    def __init__(self, trials, **spec):
        self._trials, self._spec = trials, spec

    def run(self, name):
        status = Status(results=ResultsAccess(namespace="a", service="b", key=KEY))
        return tuning_run(name, **self._spec).model_copy(update={"status": status})

    def trials(self, run):
        return iter(self._trials)


SOURCE = OneRun(
    [trial(0, result(9.0), x=-1, value="-O3"), trial(1, result(0.25), x=-1, value="-O3")]
    + [trial(n, result(None, MESSAGE, o), x=n, value=[1, 2]) for n, o in enumerate(FAILURES, 2)]
)


@pytest.fixture
def exported(capfdbinary):
    def text(format, source=SOURCE):
        export(source, "run", format, "-")
        out = capfdbinary.readouterr().out.decode()
        assert KEY not in out
        return out

    return text


def test_json_is_the_run_with_its_trials(exported):
    run = json.loads(exported("json"))
    assert (run["kind"], run["metadata"]["name"]) == ("TuningRun", "run")
    assert [Trial.model_validate(each) for each in run["trials"]] == list(SOURCE.trials(None))


def test_csv_keeps_text_as_text_and_numbers_as_numbers(exported):
    _, best, failed, *_ = csv.DictReader(io.StringIO(exported("csv"), newline=""))
    assert (best["value"], best["x"], best["parameters.value"]) == ("0.25", "-1", "'-O3")
    assert (failed["value"], failed["message"]) == ("", f"'{MESSAGE}")


def test_t4_replays_with_its_outcomes_and_without_the_baseline(exported):
    recording = read_recording(exported("t4"))
    best, *failed = recording.rows
    assert (best.seconds, best.samples, recording.warnings) == (0.25, (0.25,), ())
    assert [(row.outcome, row.message) for row in failed] == [(o, MESSAGE) for o in FAILURES]


def test_t4_is_valid_against_the_schema(exported):
    schema = json.loads(public_file("formats/T4-results-schema.json").read_text())
    results = json.loads(exported("t4"))
    assert len(results["results"]) == 1 + len(FAILURES)
    jsonschema.validate(results, schema)


def test_t4_does_not_pass_a_loss_or_a_pruned_command_for_a_time(exported):
    done = result(0.3).model_copy(update={"metrics": {"time": 2.0}})
    pruned = done.model_copy(update={"outcome": Outcome.PRUNED})
    spec = {"workload": {"command": {"args": ["train"]}}, "objective": {"metric": "loss"}}
    text = exported("t4", OneRun([trial(1, done, x=1), trial(2, pruned, x=2)], **spec))
    first, second = read_recording(text).rows
    assert (first.seconds, first.samples, first.metrics) == (2, (), {"loss": 0.3})
    assert second.seconds is None


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (path := tmp_path / "old.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(CommandError, match="No space left") as stop:
        export(SOURCE, "run", None, str(path))
    assert (stop.value.code, list(tmp_path.iterdir()), path.read_text()) == (1, [path], "old")


def test_a_standard_output_that_fails_is_reported(tmp_path, monkeypatch):
    (path := tmp_path / "out").touch()
    with path.open() as unwritable, pytest.raises(CommandError, match="standard output"):
        monkeypatch.setattr("sys.stdout", unwritable)
        export(SOURCE, "run", "json", "-")


def test_a_link_and_a_mode_survive(tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(target)
    export(SOURCE, "run", None, str(link))
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert target.read_text().startswith("number,outcome")


@pytest.mark.parametrize("name", ["", "absent/run.json"])
def test_a_bad_path_is_bad_input(tmp_path, name):
    with pytest.raises(CommandError, match="another --out") as stop:
        export(SOURCE, "run", "json", str(tmp_path / name))
    assert stop.value.code == 2


def test_csv_marks_the_winner_of_the_finals_and_not_the_least_value(exported):
    lucky, winner = (
        made_up_runs.trial(n, first, finals=Final(device="d", **dict(result(again))))
        for n, first, again in [(1, 1.0, 3.0), (2, 2.0, 2.5)]
    )
    trials, run = [lucky, winner, made_up_runs.trial(3, 9.0)], made_up_runs.run_of(winner)
    text = exported("csv", SimpleNamespace(run=lambda _: run, trials=lambda _: trials))
    columns = ("finals.outcome", "finals.value", "best", "isolation.verdict")
    assert [[row[name] for name in columns] for row in csv.DictReader(io.StringIO(text))] == [
        ["Measured", "3.0", "false", "Clean"],
        ["Measured", "2.5", "true", "Clean"],
        ["", "", "false", "Clean"],
    ]


@pytest.mark.parametrize(
    ("name", "unpack"), [("a.t4.json", bytes), ("a.t4.json.gz", gzip.decompress)]
)
def test_t4_is_inferred_from_the_name(tmp_path, name, unpack):
    export(SOURCE, "run", None, str(tmp_path / name))
    assert "results" in json.loads(unpack((tmp_path / name).read_bytes()))


def test_a_name_that_promises_something_else_is_refused(tmp_path):
    for name, words in [
        ("new/", "--format best"),
        ("a.jsonl", "-o jsonl"),
        ("a.jsonl.gz", "-o jsonl"),
    ]:
        with pytest.raises(CommandError, match=words):
            export(SOURCE, "run", None, f"{tmp_path}/{name}")
    with pytest.raises(CommandError, match="a report is one file"):
        report(lambda: SOURCE, "run", f"{tmp_path}/new/")
    assert not list(tmp_path.iterdir())
