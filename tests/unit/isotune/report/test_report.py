import gzip
import html
import itertools
import json
import os
import random
import re
import sys
import tracemalloc

import pytest
import yaml

from isotune.report.causes import Causes
from isotune.report.digest import Sampled
from isotune.report.formatting import Units
from isotune.report.importance import effects
from isotune.report.page import page
from isotune.report.redaction import Redactor, is_secret
from isotune.report.rerun_manifest import recipe
from isotune.report.scale import Scale
from isotune.runs import export_source
from isotune.runs.errors import CommandError
from isotune.runs.html_report import report
from isotune.runs.sources import public_json, source_of
from isotune.schema.run import TuningRun
from isotune.schema.runner import Variable
from isotune.schema.status import Baseline, Condition, Finalist, ResultsAccess
from isotune.schema.time_spent import TimeSpent
from isotune.schema.trial import Final
from tests.support.made_up_runs import CLEAN, DISTURBED, run_of, trial
from tests.support.runs import START, tuning_run


def words_of(run, trials=()):
    body = page(run, trials).partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def export_text(run, trials):
    return json.dumps(
        public_json(run) | {"trials": [each.model_dump(mode="json") for each in trials]}
    )


def test_a_run_with_no_status_has_a_page():
    said = words_of(tuning_run())
    assert "None yet" in said and "The run has not ended" in said and "operator: matmul" in said


def test_a_failed_run_shows_its_causes():
    trials = [trial(n, None, {"x": n, "y": 1}, message=f"error: {n} is too big") for n in (1, 2)]
    trials.append(trial(3, None, {"x": 3, "y": 2}, outcome="Crashed", message="SIGSEGV"))
    said = words_of(run_of(total=3, phase="Failed"), trials)
    assert "2 BuildFailed error: 1 is too big Trials 1, 2. All have y=1" in said
    assert "1 Crashed SIGSEGV" in said and "No trial has a value" in said


def test_a_benchmark_has_no_speedup_over_itself():
    only = trial(1, 0.002, low=0.001999, high=0.002001)
    said = words_of(run_of(only, 1, baseline=Baseline(trial=1, value=0.002)), [only])
    assert "Measured time 2 ms 95% interval 1.999 ms to 2.001 ms Trials 1" in said
    assert "No parameter took more than one value" in said


def test_the_best_so_far_follows_the_goal_through_zero_and_skips_what_cant_win():
    trials = [trial(n, value, {"x": n}) for n, value in enumerate([-3, -5, 0, -1], 1)]
    trials.append(trial(5, 9, outcome="Pruned"))
    trials.append(trial(6, 8, finals=Final(outcome="Crashed", isolation=CLEAN, device="device-0")))
    spec = {"objective": {"metric": "reward", "goal": "maximize"}}
    said = words_of(run_of(trials[2], 6, spec), trials)
    assert set(re.findall(r"Trial (\d): \S+ Best so far", said)) == {"1", "3"}
    assert "higher is better" in said and "log scale" not in said
    assert "Crashed in the finals" in said


def test_doubts_are_in_the_headline():
    best = trial(2, 1.0, {"x": 2}, low=0.9, high=1.1)
    won = dict(run_of(best).status.best) | {"tied_with_best": True}
    run = run_of(
        best,
        9,
        finalists=[Finalist(**won), Finalist(**won | {"trial": 4, "value": 1.02})],
        baseline=Baseline(trial=1, value=1.1, low=1.0, high=1.2),
        checked_against="Nothing",
        warnings=["All outputs are zero."],
        time_spent=TimeSpent(total=10, timing=4, building=7),
        device_busy=0.4,
    )
    headline, _, rest = words_of(run).partition("Convergence")
    for doubt in ("tied with trial 4", "may be noise", "No output was", "are zero", "0 of its 9"):
        assert doubt in headline
    assert "Trial 4 tied 1.02 s +2.0%" in rest
    assert "for 40% of the time" in rest and "Building 7 s" in rest


def test_a_speedup_over_a_disturbed_baseline_is_doubted():
    trials = [trial(1, 2.0, isolation=DISTURBED), trial(2, 1.0, low=0.9, high=1.1)]
    best = run_of(trials[1]).status.best.model_copy(update={"speedup": 2.0})
    run = run_of(total=2, baseline=Baseline(trial=1, value=2.0))
    run = run.model_copy(update={"status": run.status.model_copy(update={"best": best})})
    assert "the speedup may be too high" in words_of(run, trials)
    assert "too high" not in words_of(run, [trial(1, 2.0), trials[1]])
    seen = Condition(
        type="Isolated",
        status="False",
        reason="Disturbed",
        message="",
        last_transition_time=START,
        observed_generation=1,
    )
    given = {"baseline": Baseline(trial=0, value=2.0, source="Given"), "conditions": [seen]}
    run = run.model_copy(update={"status": run.status.model_copy(update=given)})
    assert "may be among the disturbed" in words_of(run, trials)


def test_many_devices_share_a_lane_but_not_the_disturbed_one():
    trials = [trial(n, None, device=f"gpu-{n:02}") for n in range(1, 40)]
    trials.append(trial(40, None, device="gpu-40", isolation=DISTURBED))
    said = words_of(run_of(total=40), trials)
    assert "gpu-40" in said and "gpu-39" not in said and "9 other devices" in said


def test_secrets_and_the_key_stay_out():
    env = {"HF_TOKEN": "open-17-sesame", "DB": "postgres://u:hunter22@db/x", "PIN_KEY": "4711"}
    variables = [{"name": k, "value": v} for k, v in (env | {"OMP_NUM_THREADS": "3"}).items()]
    spec = {"runner": {"env": variables}, "files": {"a.py": "login('open-17-sesame')"}}
    said = "x" * 230 + " open-17-sesame and hunter22"
    trials = [trial(1, None, message=said), trial(2, 1.0, {"who": "open-17-sesame"})]
    access = ResultsAccess(namespace="n", service="s", key="the-read-key")
    run = run_of(trials[1], 2, spec, results=access, warnings=["bad token open-17-sesame"])
    applied = {"annotations": {"last-applied": json.dumps(env)}}
    run = run.model_copy(update={"metadata": run.metadata.model_copy(update=applied)})
    whole = page(run, trials)
    assert not re.search(r"open-1|hunter22|the-read-key|\b4711\b", whole)
    assert "The value of HF_TOKEN" in whole and 'value: "3"' in html.unescape(whole)


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("PGPASSWORD", "x", True),
        ("wandb_api_key", "x", True),
        ("URL", "https://host.example/a?sig=abcdef", True),
        ("X", "hf_" + "a" * 20, True),
        ("X", "0123456789abcdef" * 2, True),
        ("TOKENIZERS_PARALLELISM", "false", False),
        ("LD_LIBRARY_PATH", "/usr/local/cuda12/lib64:/opt/x86_64/lib", False),
        ("PYTORCH_CUDA_ALLOC_CONF", "max_split_size_mb:128", False),
    ],
)
def test_what_looks_like_a_secret(name, value, secret):
    assert is_secret(Variable(name=name, value=value)) == secret


def test_the_manifest_gives_the_same_spec_but_for_huge_files():
    small = {"a.c": "int n;\n\tint y;\n"}
    spec = {"search": {"seed": 7}, "space": {"parameters": [{"name": "n", "values": ["y", 1e-4]}]}}
    run = run_of(spec=spec | {"files": small | {"huge": "x" * 300_000}})
    found = recipe(run, Redactor(run))
    again = TuningRun.model_validate(yaml.safe_load(found.yaml))
    assert again.spec == run.spec.model_copy(update={"files": small})
    assert "The file huge" in found.needs[0]


def test_importance_finds_what_was_planted_in_any_kind_of_parameter():
    chance, sample = random.Random(3), []
    for number in range(400):
        made = {
            "tile": [chance.choice([1, 2, 4]), chance.choice([1, 8])],
            "layout": chance.choice(["rows", "columns", 3]),
            "rate": chance.random(),
            "noise": chance.random(),
            "label": f"unique-{number}",
            "fixed": 1,
        } | ({"unroll": 16} if number % 2 else {})
        value = 4 * made["tile"][1] + 12 * (made["layout"] == "rows") + 9 * ("unroll" in made)
        sample.append(Sampled(number, value + 80 * (made["rate"] - 0.5) ** 2, made))
    found = effects(sample, min(sample, key=lambda each: each.value).parameters)
    assert {each.name for each in found if each.clear} == {"tile[1]", "layout", "rate", "unroll"}
    assert all(each.share < 0.03 for each in found if not each.clear)
    assert [(each.label, each.has_best) for each in found[0].levels] == [("1", True), ("8", False)]
    assert "fixed" not in [each.name for each in found]
    assert effects(sample[:7], None) == []


def test_causes_are_told_apart_by_their_words_and_stay_few():
    causes = Causes()
    for n in range(3):
        causes.add("BuildFailed", f"In function f:\n/tmp/a{n}z/k.c:{n}: error: no {n}e-3", n, {})
    causes.add("BuildFailed", "In function f:\nk.c:1: error: something else", 3, {})
    assert [each.count for each in causes.commonest()] == [3, 1]
    for letters in itertools.product("abcdefghij", repeat=3):
        causes.add("Crashed", "".join(letters), 4, {})
    groups = causes.commonest()
    assert len(groups) == 501 and sum(each.count for each in groups) == 1004


def test_a_commands_crashes_are_told_apart_by_its_last_words():
    frame = '  File "p.py", line 3, in <module>\n    raise ValueError("error: no")\n'
    endings = {
        f"Traceback (most recent call last):\n{frame}OSError: gone": "OSError: gone",
        f"{frame}KeyError: 'a'\n\nDuring handling:\n\n{frame}Refused: b\nBye": "Refused: b",
        "loading\nfatal: no input\nbye": "fatal: no input",
        "loading\nno such tile": "the program exited with 1: no such tile",
    }
    causes, start = Causes(), "the program exited with 1\nThe end of its standard output:\nhello"
    for tail in endings:
        causes.add("Crashed", f"{start}\nThe end of its standard error:\n{tail}", 1, {})
    causes.add("Crashed", start, 2, {})
    found = [each.cause for each in causes.commonest()]
    assert found == [*endings.values(), "the program exited with 1"]


@pytest.mark.parametrize(
    "values", [[0], [-2, -2], [0, 5], [1e-9, 3], [-1e308, 1e308], [5e-324, 1], [1, 1 + 1e-15]]
)
def test_any_values_get_a_scale(values):
    scale = Scale.around(values)
    assert all(0 <= scale.place(each) <= 1 for each in values)
    assert 1 <= len(scale.ticks(5)) <= 6 and scale.log == (values == [1e-9, 3])


def test_units():
    found = [Units("s")(0.0009999), Units("s")(0), Units("J")(-0.025), Units()(15234.5)]
    assert [" ".join(each.split()) for each in found] == ["1 ms", "0 s", "-25 mJ", "15,230"]


@pytest.mark.parametrize("chunk", [1, 7, 2**20])
def test_an_export_is_read_in_pieces_whatever_its_layout(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(export_source, "_CHUNK", chunk)
    trials = [trial(n, None, message='"]}, µ') for n in (1, 2)]
    run = run_of(total=2)
    backwards = dict(reversed(json.loads(export_text(run, trials)).items()))
    (path := tmp_path / "a.json.gz").write_bytes(
        gzip.compress(json.dumps(backwards, indent=1, ensure_ascii=False).encode("utf-8-sig"))
    )
    source = source_of(str(path), None)
    assert source.run("") == run and list(source.trials(run)) == trials


def test_an_export_may_come_through_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, export_text(run_of(), [trial(1, 1.0)]).encode())
    os.close(writing)
    source = source_of(f"/dev/fd/{reading}", None)
    os.close(reading)
    assert list(source.trials(source.run(""))) == [trial(1, 1.0)]


def test_an_export_is_never_held_whole(tmp_path):
    path = tmp_path / "a.json"
    path.write_text(export_text(run_of(), [trial(1, None, message="x" * 100_000)] * 300))
    tracemalloc.start()
    source = source_of(str(path), None)
    count = sum(1 for _ in source.trials(source.run("")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 300 and peak < path.stat().st_size / 3


@pytest.mark.parametrize(
    ("spoil", "out", "words"),
    [
        (lambda text: text[:-3], "old.html", "not a whole exported run"),
        (lambda text: text + "{}", "old.html", "not a whole exported run"),
        (lambda text: text.replace('"Measured"', "3"), "old.html", "not a whole exported run"),
        (str, "absent/new.html", "give another --out"),
        (str, "a.json", "is the export"),
    ],
)
def test_bad_input_loses_nothing(tmp_path, monkeypatch, spoil, out, words):
    monkeypatch.chdir(tmp_path)
    before = {"a.json": spoil(export_text(run_of(), [trial(1, 1.0)])), "old.html": "old"}
    for name, text in before.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(CommandError, match=words) as stop:
        report(None, "a.json", out)
    assert stop.value.code == 2
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == before


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    monkeypatch.delitem(sys.modules, "isotune.report.page")
    with pytest.raises(CommandError, match=r"needs jinja2.*pip install '\.\[report\]'"):
        report(None, "a", None)


def test_counts_are_of_the_trials_that_they_describe():
    thinned = CLEAN.model_copy(update={"evidence": {"droppedSamples": 5}})
    trials = [trial(1, 9.0, isolation=thinned), *(trial(n, n, {"x": n % 2}) for n in range(2, 12))]
    said = words_of(
        run_of(trials[1], 11, {"workload": {"tvm": {"function": "a.py:f"}}, "files": {"a.py": ""}}),
        trials,
    )
    assert "The 10 trials with a value" in said and said.count("n=5") == 2
    assert "1 Had samples dropped" in said


@pytest.mark.parametrize("reason", ["NoValidCandidate", "DeadlineExceeded"])
def test_no_check_is_claimed_where_no_candidate_ran(reason):
    failed = Condition(
        type="Failed",
        status="True",
        reason=reason,
        message="",
        last_transition_time=START,
        observed_generation=1,
    )
    said = words_of(run_of(phase="Failed", conditions=[failed], checked_against="Expect"))
    assert ("was checked" in said) == (reason != "NoValidCandidate")
