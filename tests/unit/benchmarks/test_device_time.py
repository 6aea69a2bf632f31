"""Whole tunes through the real measurer and bench, on the benchmark's replayed GPU."""

import pytest

from benchmarks import device_time
from benchmarks.regret import Recorded
from tests.support.recordings import cache


@pytest.fixture
def tune(tmp_path):
    async def tune(times, first_run=0.0, strategy="grid", pause=0):
        """In milliseconds. Each first launch takes `first_run` longer."""
        rows = [
            {"x": x, "time": time, "times": [time + first_run, *[time] * 9]}
            for x, time in enumerate(times)
        ]
        (path := tmp_path / "space.json").write_text(cache(*rows))
        return await device_time.tune(Recorded(path), strategy, 0, len(rows), tmp_path, pause)

    return tune


async def test_every_launch_is_counted(tune):
    found = await tune([1000])
    # A run of a second needs no waking. The finals have ten rounds, a check before and two after.
    assert +found.parts == {"checked launch": 1, "samples": 6, "second check": 1, "finals": 13}
    assert (found.launches, found.peer) == (21, 7)


@pytest.mark.parametrize("best", [1, 100])
async def test_a_loser_costs_one_launch_however_long_the_losers_go_on(tune, best):
    few, many = [await tune([best, *[2 * best] * count]) for count in (10, 60)]
    assert many.launches - few.launches == 50


async def test_a_first_run_that_always_costs_more_prunes_no_winner(tune):
    found = await tune([1, *[2] * 40, 0.9], first_run=5)
    assert found.near[0]


async def test_a_gpu_that_waits_for_builds_is_woken_for_each_trial(tune):
    busy, starved = [await tune([1, *[2] * 9], pause=pause) for pause in (0, 2)]
    assert starved.parts["waking"] == pytest.approx(10 * busy.parts["waking"], rel=0.05)


async def test_a_gpu_that_waits_even_briefly_prunes_nothing_on_a_first_run(tune):
    few, many = [await tune([1, *[2] * count], pause=0.5) for count in (10, 30)]
    assert many.launches - few.launches == 2 * 20
