"""What every strategy must do, each made as a runner makes it."""

import functools
import statistics
from typing import get_args

import pytest

from isotune.protocol.messages import Definition, Limits, Registration, Stage
from isotune.schema.spec import StrategyName
from isotune_runner.workloads.adapter import adapter_for
from tests.support.runs import COMMAND, tuning_run
from tests.support.tvm_rig import cases

each_strategy = pytest.mark.parametrize("name", sorted(set(get_args(StrategyName)) - {"auto"}))


@functools.cache
def schedules(*shapes):
    return cases.load(cases.CPU, operator="matmul", shapes=[list(each) for each in shapes])


def start(name, *, small=False, seed=0, goal="minimize"):
    """The strategy, and its space's default."""
    spec = {"search": {"strategy": name}, "objective": {"goal": goal}}
    if name == "evolutionary":
        workload = schedules((1, 2), (2, 1)) if small else schedules((128, 128), (128, 128))
    else:
        ranges = [{"name": each, "min": 1, "max": 5 if small else 128} for each in "ab"]
        workload, spec = None, spec | {"workload": COMMAND, "space": {"parameters": ranges}}
    spec = tuning_run(**spec).spec
    definition = Definition.of(spec, {}, "cpu")
    registration = Registration(
        run="run", ordinal=0, definition=definition, limits=Limits.of(spec), stage=Stage.SEARCHING
    )
    adapter = adapter_for(definition)
    default, _ = adapter.default(workload, definition)
    return adapter.make_strategy(workload, registration, seed, 1), default


def width(candidate):
    return candidate.parameters.get("a") or candidate.parameters["out.tile1"][-1]


def keys(candidates):
    return [each.key for each in candidates]


@each_strategy
@pytest.mark.parametrize("value", [None, -1e300])
def test_proposes_each_candidate_once_and_then_stops(name, value):
    search, default = start(name, small=True)
    found = [default]
    while (more := search.ask(4)) and len(found) < 100:
        found += more
        search.tell([(each, value) for each in more])
    assert 8 < len(set(keys(found))) == len(found) < 100
    assert search.ask(1) == []


@each_strategy
def test_proposes_nothing_told_or_pending(name):
    others = start(name)[0].ask(8)
    search, _ = start(name)
    search.tell([(each, None) for each in others[:4]])
    found = search.ask(8, [each.model_copy(update={"recipe": ""}) for each in others[4:]])
    assert len(set(keys([*others, *found]))) == 16


@each_strategy
def test_repeats_for_a_seed(name):
    first, again, other = (keys(start(name, seed=seed)[0].ask(4)) for seed in (1, 1, 2))
    assert first == again
    assert (first == other) == (name == "grid")


@pytest.mark.parametrize("name", ["model", "evolutionary"])
@pytest.mark.parametrize(
    "gain", [lambda w: 1e12 * w, lambda w: -0.01 / w, lambda w: w - 6], ids=["rate", "<0", "mixed"]
)
def test_one_that_learns_follows_the_goal(name, gain):
    def widths(goal):
        search, _ = start(name, goal=goal)
        search.tell([(each, gain(width(each))) for each in search.ask(24)])
        return statistics.median(map(width, search.ask(5)))

    assert widths("maximize") >= 4 * widths("minimize")
