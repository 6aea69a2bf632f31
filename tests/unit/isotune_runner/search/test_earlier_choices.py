"""A second run repeats the first one's choices for as long as its results bear them out."""

import pytest

from isotune.protocol.messages import Observation
from isotune.schema.trial import Candidate
from isotune_runner.build.cache import BuildCache
from isotune_runner.search.earlier_choices import EarlierChoices

CHOSEN = [Candidate(key=str(n), parameters={"n": n, "x": 2.0}, recipe=f"r{n}") for n in range(20)]
BASELINE = Candidate(key="baseline", baseline=True)


def told(candidates, value):
    return [Observation(arrival=1, candidate=each, value=value) for each in candidates]


@pytest.fixture
def cache(tmp_path):
    first = EarlierChoices(cache := BuildCache(tmp_path), "search")
    assert first.take(5, ()) == []
    first.note([BASELINE, *CHOSEN, Candidate(key="never tried")])
    first.tell(told(CHOSEN, 1.0))
    first.keep()
    return cache


def test_the_same_search_gets_what_was_tried_in_its_order(cache):
    again = EarlierChoices(cache, "search").take(100, ())
    assert again == [BASELINE, *CHOSEN] and isinstance(again[1].parameters["x"], float)
    assert EarlierChoices(cache, "another search").take(100, ()) == []


def test_what_other_runners_have_is_passed_over(cache):
    again = EarlierChoices(cache, "search")
    again.tell(told(CHOSEN[:1], 1.0))
    assert again.take(2, {"baseline", "1"}) == CHOSEN[2:4]


@pytest.mark.parametrize(
    ("count", "value", "goes_on"),
    [(15, 1.9, True), (8, 5.0, True), (9, 5.0, False), (9, None, False)],
)
def test_results_that_differ_end_it(cache, count, value, goes_on):
    again = EarlierChoices(cache, "search")
    again.tell(told(CHOSEN[:count], value))
    assert bool(again.take(1, ())) == goes_on


def test_a_failure_that_works_now_ends_it_and_a_slow_one_is_not_repeated(tmp_path):
    first, (quick, slow, good) = EarlierChoices(cache := BuildCache(tmp_path), ""), CHOSEN[:3]
    first.note([quick, slow, good])
    first.tell(told([quick, slow.model_copy(update={"cost": 5.1})], None) + told([good], 1.0))
    first.keep()
    assert EarlierChoices(cache, "").take(9, ()) == [quick, good]
    (again := EarlierChoices(cache, "")).tell(told([quick], 0.5))
    assert again.take(9, ()) == []
