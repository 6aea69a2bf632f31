import math

import pytest

from isotune.schema.files import as_text
from isotune.schema.trial import Outcome
from isotune.space.configurations import Configurations
from isotune.space.recordings import RecordingError, read_recording
from isotune_runner.workloads.replay.executor import ReplayExecutor
from tests.support.recordings import cache, public_text, t4, t4_result

ROWS = [{"x": x, "time": 10.0 - x, "times": [9.0 - x, 11.0 - x]} for x in (3, 1, 2)]


def test_a_cache_keeps_its_order_and_becomes_seconds():
    extra = {"x": 4.0, "time": "5", "times": [5, math.nan], "GB/s": 7, "compile_time": 1}
    recording = read_recording("\ufeff" + cache(*ROWS, extra))
    assert (recording.device, recording.warnings) == ("GPU 9", ())
    assert [repr(row.parameters["x"]) for row in recording.rows] == ["3", "1", "2", "4"]
    assert [row.seconds for row in recording.rows] == pytest.approx([0.007, 0.009, 0.008, 0.005])
    assert recording.rows[0].samples == pytest.approx((0.006, 0.008))
    assert (recording.rows[3].samples, recording.rows[3].metrics) == ((0.005,), {"GB/s": 7})


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"time": "CompilationFailedConfig"}, Outcome.BUILD_FAILED),
        ({"__error__": "CompilationFailedConfig"}, Outcome.BUILD_FAILED),
        ({"GFLOP/s": "RuntimeFailedConfig"}, Outcome.LAUNCH_FAILED),
        *(({"time": t}, Outcome.LAUNCH_FAILED) for t in (math.nan, math.inf, 0, -1, 1e20, None)),
    ],
)
def test_a_failure_has_no_time(fields, outcome):
    (row,) = read_recording(cache({"x": 1} | fields, objective="GFLOP/s")).rows
    assert (row.seconds, row.outcome) == (None, outcome)
    assert "recorded as a failure" in row.message


def test_a_configuration_that_broke_a_constraint_is_not_in_the_space():
    assert len(read_recording(cache(*ROWS, {"x": 9, "time": "InvalidConfig"})).rows) == 3
    assert len(read_recording(t4(t4_result(1), t4_result(2, invalidity="constraints"))).rows) == 1


def test_a_cache_cut_anywhere_gives_its_whole_rows():
    text = cache(*ROWS)
    whole = read_recording(text).rows
    for end in range(text.index("]}") + 2, len(text)):
        recording = read_recording(text[:end])
        assert recording.rows == whole[: text[:end].count("]}")]
        assert "cut short" in recording.warnings[0]


def test_the_last_repeat_counts_and_true_is_not_one():
    rows = [{"x": 1, "time": 1}, {"x": True, "time": 2}, {"x": 1.0, "time": 4}]
    recording = read_recording(cache(*rows))
    assert [row.seconds for row in recording.rows] == [0.004, 0.002]
    assert "repeat a configuration: 1" in recording.warnings[0]


@pytest.mark.parametrize(
    ("timeunit", "own", "seconds", "sample"),
    [
        ("miliseconds", "", 2e-3, 1e-3),
        ("Microseconds", "", 2e-6, 1e-6),
        ("ns", "s", 2, 1e-9),
        (None, "us", 2e-6, 1e-6),
        (None, "", 2e-3, 1e-3),
    ],
)
def test_t4_units(timeunit, own, seconds, sample):
    recording = read_recording(t4(t4_result(1, unit=own), timeunit=timeunit))
    assert (recording.rows[0].seconds, recording.rows[0].samples[0]) == (seconds, sample)
    assert bool(recording.warnings) == (not timeunit and not own)


def test_t4_outcomes():
    results = [t4_result(k, invalidity=k) for k in ("compile", "runtime", "timeout", "correctness")]
    results += [t4_result(5, correctness=0), t4_result(6, measurements=[])]
    recording = read_recording(t4(*results, timeunit="s"))
    rows = recording.rows
    assert "the mean of the runtimes" in recording.warnings[0]
    outcomes = ["BuildFailed", "LaunchFailed", "TimedOut", "WrongResult", "WrongResult", "Measured"]
    assert [row.outcome for row in rows] == outcomes
    assert [row.seconds for row in rows] == [None] * 5 + [2]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (" ", "is empty"),
        ("x,time", "a heading but no rows"),
        ("x,y", "not JSON"),
        pytest.param("[" * 100_000, "not JSON", id="deep"),
        ("[]", "no `cache` object"),
        ('{"ConfigurationSpace": {}}', "isotune import"),
        (cache(), "no configurations"),
        (cache(*ROWS, names=()), "tune_params_keys"),
        (cache({"time": 1}), "no value for x"),
        (cache({"x": 1}), "has no time"),
        (cache({"x": math.nan, "time": 1}), "can't be a parameter"),
        (cache(*ROWS).replace("9.0", "9.0.0"), "not JSON"),
        (cache(*ROWS).replace("9.0", "9.0.0").replace("\n", " "), "not JSON"),
        (t4(t4_result(1), timeunit="cycles"), "metadata.timeunit"),
        (t4(t4_result(1, invalidity="fine")), "invalidity: 'fine' is not known"),
        (t4(7), r"results\[0\]"),
    ],
)
def test_refusals(text, said):
    with pytest.raises(RecordingError, match=said):
        read_recording(text)


async def replay_all(text):
    recording = read_recording(text)
    executor = ReplayExecutor(recording, "file")
    space = Configurations.listed([row.parameters for row in recording.rows])
    candidates = [space.candidate(row.parameters) for row in recording.rows]
    return [(each.parameters, await executor.try_out(each, None)) for each in candidates]


async def test_the_value_is_the_recorded_time_and_lies_in_its_interval():
    ((_, result),) = await replay_all(cache({"x": 1, "time": 4, "times": [1] * 9 + [31]}))
    assert (result.low, result.value, result.high) == (0.001, 0.004, 0.004)
    assert result.replayed and "replayed" in result.isolation.reason


async def test_the_public_t4_file_has_the_optimum_of_its_cache():
    bests = []
    for name in ("formats/convolution_A100_T4.json.gz", "spaces/convolution_A100.json.gz"):
        trials = await replay_all(public_text(name))
        measured = [(result.value, parameters) for parameters, result in trials if result.value]
        assert (len(trials), len(trials) - len(measured)) == (4362, 161)
        bests.append(min(measured, key=lambda pair: pair[0]))
    assert bests[0] == bests[1]
    assert bests[0][0] == pytest.approx(0.554e-3, rel=1e-3)


def test_t4_results_cut_anywhere_say_so():
    text = t4(t4_result(1, 2.5e-3), t4_result(True, unit="\u00b5s"))
    for end in range(1, len(text)):
        with pytest.raises(RecordingError, match="cut short at line 1"):
            read_recording(text[:end])


def test_a_cache_that_a_crash_padded_with_zeros_gives_its_rows():
    text = cache({"x": 1, "time": 2}, {"x": 2, "time": 3})[:-9] + "\0" * 100
    assert [row.parameters for row in read_recording(as_text(text.encode())).rows] == [{"x": 1}]


def test_half_a_character_is_replaced_since_it_cant_be_stored():
    texts = ["a\udce9", "\N{ROCKET}", r"\ud800"]
    rows = read_recording(cache(*({"x": each, "time": 1} for each in texts))).rows
    assert [row.parameters["x"] for row in rows] == ["a\ufffd", *texts[1:]]
