"""The arithmetic of the benchmark of many runners."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from benchmarks import runners, runners_simulated
from benchmarks.regret import Recorded
from tests.support.recordings import cache
from tests.support.runs import START


def trials(device, first, period, count):
    starts = [START + timedelta(seconds=first + n * period) for n in range(count)]
    second = timedelta(seconds=1)
    return [SimpleNamespace(device=device, started_at=at, finished_at=at + second) for at in starts]


def test_the_steady_rate_leaves_out_the_start_and_counts_the_gaps():
    found = trials("early", 0, 1.25, 12) + trials("late", 5, 1.25, 8)
    assert runners.steady_rate(found, 2) == pytest.approx((2 / 1.25, 7.5))
    assert runners.steady_rate(found, 3) == (0, 0)


def test_simulated_runners_share_a_space_without_stopping_short(tmp_path):
    rows = [{"x": x, "time": 1 + (x * 7 + 3) % 30} for x in range(30)]
    (path := tmp_path / "space.json").write_text(cache(*rows))
    assert runners_simulated.regrets(Recorded(path), 4, seed=0) == [0, 0, 0]
