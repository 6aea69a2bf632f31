"""Every runner's warnings reach status, and those that don't fit are counted."""

import json

from isotune.results.status import Placement, status_of
from tests.support.runs import START, Scene


def warnings(scene):
    return status_of(scene.summary(), Placement(1), None, START).warnings


def test_a_later_runner_adds_its_own_and_repeats_none(database):
    scene = Scene(database)
    scene.join("a", warnings=["shared"])
    scene.join("b", warnings=["shared", "its own"])
    scene.join("a", warnings=["shared", "later"])
    assert warnings(scene) == ["shared", "its own", "later"]


def test_a_flood_of_one_kind_is_counted_and_hides_no_other(tmp_path):
    scene, flood = Scene(tmp_path), [f"{number} {'é' * 300}" for number in range(100)]
    scene.join("a", warnings=flood, warning_codes=["Flood"] * 100)
    scene.join("b", warnings=["rare"], warning_codes=["Rare"])
    *shown, rare, count = warnings(scene)
    assert (shown, rare) == (flood[: len(shown)], "rare")
    assert f"for {100 - len(shown)} more warnings" in count
    assert 8_000 < len(json.dumps(shown)) < 13_000
