"""Time left, the live view, and the closing summary, from a real ledger's statuses."""

import io
from types import SimpleNamespace

import pytest
from rich.console import Console

from isotune import terminal
from isotune.ledger import runners
from isotune.protocol.messages import Wait
from isotune.report.page import page
from isotune.results import screens
from isotune.results.eta import Pace
from isotune.results.live_view import LiveView, time_left
from isotune.results.next_steps import next_steps
from isotune.results.status import Placement, outline, status_of
from isotune.runs import submission
from isotune.runs.errors import CommandError
from isotune.schema.names import REVISION_ANNOTATION
from isotune.schema.reasons import Reason
from isotune.schema.time_spent import TimeSpent
from isotune.schema.trial import Isolation
from tests.support.runs import COMMAND, START, Scene, result, tuning_run

CLEAN, DISTURBED = Isolation(verdict="Clean"), Isolation(verdict="Disturbed", reason="Xorg")
ONE_RUNNER = Placement(1)


def seen(scene, placement=ONE_RUNNER, **more):
    status = status_of(scene.summary(), placement, None, START).model_copy(update=more)
    return scene.run.model_copy(update={"status": status})


def drawn(screen, width=100):
    console = Console(file=io.StringIO(), width=width)
    console.print(screen)
    return console.file.getvalue()


def view(run, **more):
    return LiveView(run, Pace(None).forecast(run.spec, run.status, 0), 0, **more)


def with_metadata(run, **metadata):
    return run.model_copy(update={"metadata": run.metadata.model_copy(update=metadata)})


@pytest.mark.parametrize(
    ("settings", "space_size", "expected"),
    [
        ({}, None, "about 3 min 0 s"),
        ({}, 12, "about 4 s"),
        ({"search": {"maxDuration": "1m"}}, None, "about 20 s"),
        ({"search": {"maxDuration": "1m"}, "count": 2}, 12, "about 4 s"),
        ({"search": {"patience": 20}}, None, "up to 3 min 0 s"),
        ({"finalists": 3}, None, "about 3 min 0 s, then the finals"),
    ],
)
def test_time_left_is_from_this_sittings_pace(tmp_path, settings, space_size, expected):
    scene, pace = Scene(tmp_path, budget=100, **settings), Pace(space_size)
    runner = scene.join("a")
    for key in ("default", *"bcdef"):
        scene.try_out(runner, key)
    pace.note(seen(scene).status, 0)
    # It was resumed, and took long to start.
    for now in (500, 502, 504, 506):
        scene.try_out(runner, str(now))
        run = seen(scene, time_spent=TimeSpent(total=45, starting=5))
        pace.note(run.status, now)
    assert time_left(run, pace.forecast(run.spec, run.status, 506)) == expected


def test_no_time_is_promised_without_a_pace_or_in_the_finals(tmp_path):
    scene, pace = Scene(tmp_path, budget=5, finalists=2), Pace(None)
    runner, promised = scene.join("a"), []
    for now, key in enumerate("abcde"):
        scene.try_out(runner, key)
        pace.note((run := seen(scene)).status, now)
        promised.append(bool(time_left(run, pace.forecast(run.spec, run.status, now))))
    assert promised == [False, False, False, True, False]
    assert "matmul  Finals" in drawn(view(run))


def test_each_device_has_its_own_isolation_and_every_line_fits(tmp_path):
    scene = Scene(tmp_path, count=3)
    a, b, c = (scene.join(name, model="[red]\x1b[2J") for name in "abc")
    scene.try_out(a, "default", 2.0, isolation=CLEAN)
    scene.try_out(b, "q", 1.0, parameters={"名前": "x" * 200}, isolation=DISTURBED)
    scene.ledger.do(runners.wait, c, Wait(seen="a stranger"))
    scene.try_out(b, "r", 3.0, isolation=CLEAN)
    text = drawn(view(seen(scene)))
    assert "1 s, 2x, trial 2" in text and "Outcomes  3 Measured" in text
    devices = [line[10:].split(",")[0] for line in text.splitlines() if line.startswith("Device")]
    assert devices == ["Clean", "1 Disturbed + 1 Clean", "waiting for quiet"]
    assert "[red] [2J" in text
    for width in (8, 20, 40):
        lines = drawn(view(seen(scene)), width).splitlines()
        assert max(map(len, lines)) <= width and len(lines) <= 14


def test_a_cluster_run_is_told_in_plain_lines_once_each(tmp_path, capsys):
    scene = Scene(tmp_path, budget=2)
    states = [seen(scene, Placement(0, Reason.Queued("gpus")))] * 2
    for key in "ab":
        scene.try_out(scene.join("a"), key)
        states += [seen(scene)] * 2
    ended = submission.follow(
        SimpleNamespace(changes=lambda _: states), scene.run, terminal.progress()
    )
    assert ended.status.phase == "Succeeded"
    queued = Reason.Queued("gpus").message
    assert capsys.readouterr().err == f"0/2  Pending\n{queued}\n1/2  Searching  best 1 s\n"

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(CommandError, match="goes on in the cluster") as stop:
        submission.follow(SimpleNamespace(changes=interrupt), scene.run, terminal.progress())
    assert stop.value.code == 130


def test_the_next_commands_find_the_same_run(tmp_path):
    scene = Scene(tmp_path, budget=1)

    def first(run, context=None, file=None):
        return [command for command, _ in next_steps(run, context, file)][:1]

    stopped = seen(scene, Placement(0, Reason.Interrupted()))
    assert first(stopped, file="my run.yaml") == ["isotune run 'my run.yaml'"]
    assert first(stopped, file="-") == []
    scene.try_out(scene.join("a"), "a")
    second = with_metadata(seen(scene), annotations={REVISION_ANNOTATION: "2"})
    assert first(second) == ["isotune report matmul@2"]
    exporting, _ = next_steps(second, None, None)[1]
    assert exporting == "isotune export matmul@2 --format best --out matmul-2-best"
    remote = with_metadata(second, namespace="team")
    assert first(remote, "prod") == ["isotune report matmul -n team --context prod"]

    failure = outline(1, Placement(0), None, START, failure=Reason.Unavailable("no GPU"))
    assert first(second.model_copy(update={"status": failure})) == ["isotune doctor"]
    assert first(remote.model_copy(update={"status": failure})) == [
        "kubectl describe trun matmul -n team"
    ]


def test_a_run_with_no_space_is_summed_up_as_a_benchmark(tmp_path):
    scene = Scene(tmp_path, finalists=5, workload=COMMAND)
    runner = scene.join("a")
    scene.try_out(runner, "default")
    lineup = scene.claim(runner, exhausted=True).lineup
    scene.report_finals(runner, lineup, default=result(1.0, low=0.9, high=1.1))
    text = drawn(screens.run_details(run := seen(scene, advice=["Give it more CPU."])))
    assert "1 s (95% interval 900 ms to 1.1 s)" in text and "Give it more CPU." in text
    assert not {"Speedup", "Baseline", "Finals"} & set(text.split())
    assert next_steps(run, None, None)[0][0] == "isotune export matmul --out matmul.json"
    assert not screens.is_benchmark(tuning_run())


@pytest.mark.parametrize(
    ("budget", "exhausted", "summed", "listed"),
    [(9, False, "2 of at most 9:", "2/9"), (9, True, "2:", "2"), (2, False, "2 of 2:", "2/2")],
)
def test_the_budget_is_shown_only_while_it_matters(tmp_path, budget, exhausted, summed, listed):
    scene = Scene(tmp_path, budget=budget)
    runner = scene.join("a")
    for key in ("default", "p"):
        scene.try_out(runner, key)
    scene.claim(runner, exhausted=exhausted)
    run = seen(scene)
    assert f"Trials {summed} 2 Measured" in " ".join(drawn(screens.run_details(run)).split())
    assert drawn(screens.run_list([run], START)).splitlines()[1].split()[2] == listed


@pytest.mark.parametrize(("tied", "is_odd"), [("p", False), ("q", True)])
def test_a_tie_beyond_a_loser_is_explained(tmp_path, tied, is_odd):
    scene = Scene(tmp_path, budget=3, finalists=3)
    runner, times = scene.join("a"), {"default": 739e-6, "p": 771e-6, "q": 796e-6}
    for key, value in times.items():
        scene.try_out(runner, key, value)
    scene.report_finals(runner, scene.claim(runner).lineup, ["default", tied], **times)
    run = seen(scene)
    for shown in (drawn(screens.run_details(run)), page(run, scene.trials())):
        assert ("round by round" in shown) == is_odd
