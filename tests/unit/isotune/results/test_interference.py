"""What `isotune interference` makes of its timings."""

import pytest

from isotune.protocol.subcommands import InterferenceResults, Pass, TimingWindow
from isotune.results.interference import answer, levels

ALONE = [1.0, 1.02, 2.0]


def observed(shared, rate=None, control=ALONE, **more):
    """Two at once. `rate` is each one's pace, where its pace alone is 1."""

    def laps(times, rate=None):
        rates = [
            rate / alone if rate else 1 / time for time, alone in zip(times, ALONE, strict=True)
        ]
        return [
            TimingWindow(mean=t, median=a, rate=r)
            for t, a, r in zip(times, ALONE, rates, strict=True)
        ]

    passes = [Pass(round=0, at_once=1, laps=laps(times)) for times in (ALONE, control)]
    if shared:
        passes.insert(0, Pass(round=0, at_once=2, laps=laps(shared, rate)))
    seen = InterferenceResults(candidates=[{}] * 3, passes=passes, **more)
    return levels(seen), answer(levels(seen), seen)


def test_taking_turns_doubles_every_time_and_gains_nothing():
    (control, two), words = observed([2 * each for each in ALONE])
    assert (control.error, control.throughput) == (0, 1)
    assert (two.error, two.error_of_median, two.throughput) == pytest.approx((1, 0, 1))
    assert (two.pairs, two.swapped_pairs, two.wrong_winners) == (2, 0, 0)
    assert words.startswith("No. With 2 at once a typical timing was off by 100%")


def test_only_candidates_that_clearly_differ_can_change_places():
    assert observed([1.03, 1.0, 2.0])[0][1].swapped_pairs == 0
    (_, two), words = observed([3.0, 2.5, 2.0], rate=0.9)
    assert (two.swapped_pairs, two.wrong_winners) == (2, 1)
    assert (words[:3], "2 of 2 pairs changed places" in words) == ("No.", True)


@pytest.mark.parametrize(
    ("settings", "start"),
    [
        ({"shared": ALONE}, "It would do little harm"),
        ({"shared": ALONE, "rate": 0.5}, "No, as there is nothing to gain"),
        ({"shared": [1.0, 1.02, 3.0]}, "No."),
        ({"shared": ALONE, "busy": "a game"}, "Can't tell, because the device was not quiet"),
        ({"shared": ALONE, "control": [1.2, 1.3, 2.4]}, "Can't tell: timings differed by 20%"),
        ({"shared": None, "unfit": {2: "no memory", 4: ""}}, "No. Two at once did not work"),
    ],
)
def test_the_answer_follows_the_numbers(settings, start):
    assert observed(**settings)[1].startswith(start)
