import asyncio
import contextlib
import json

import pytest

from isotune.schema.model import FieldError
from isotune.schema.objective import Objective
from isotune.schema.workloads.command import CommandWorkload
from isotune_runner.measure.memory.peaks import Peaks
from isotune_runner.workloads.command.median_rule import verdict
from isotune_runner.workloads.command.packing import PackingPolicy
from isotune_runner.workloads.command.printed import MetricLines


def read(*chunks, **objective):
    lines = MetricLines(Objective(metric="loss", **objective))
    for chunk in chunks:
        lines.feed(chunk)
    return lines.readings


@pytest.mark.parametrize(
    ("argument", "words"), [("{lr}", "not a parameter"), ("{", "opens no"), ("{seed}", "rename")]
)
def test_a_bad_argument_is_named(argument, words):
    with pytest.raises(FieldError, match=words) as caught:
        CommandWorkload(args=["train", "{rate}{trial}", argument]).check_names(["rate", "seed"])
    assert caught.value.field == "args[2]"


def test_only_numbers_in_json_objects_count():
    noise = b'hello\n[1]\n{broken\n{"loss": "3", "done": true}\n\xff\n' + b'{"a":' * 9000 + b"\n"
    readings = read(noise, b'50%\r{"lo', b'ss": 2, "rate": 0.5}\n{"loss": 3}\n')
    assert (readings.metrics, readings.curve) == ({"loss": 3, "rate": 0.5}, [(1, 2), (2, 3)])


def test_best_outlasts_worse_values_and_nan():
    lines = b'{"loss": NaN}\n{"loss": 2}\n{"loss": 1}\n{"loss": 3}\n{"loss": NaN}\n'
    assert read(lines, reduce="best").value == 1
    assert read(lines, reduce="best", goal="maximize").value == 3


def test_what_is_kept_is_bounded():
    lines = (json.dumps({"loss": step, f"key{step}": 0}).encode() + b"\n" for step in range(5000))
    readings = read(*lines)
    steps = [step for step, _ in readings.curve]
    assert (len(readings.metrics), 128 <= len(steps) <= 256) == (64, True)
    assert (steps[:-1], steps[-1]) == (list(range(1, 5000, 32)), 5000)


PEERS = [[(0, 10), (10, level)] for level in (0, 2, 4)]  # At step 5: 5, 6 and 7.


@pytest.mark.parametrize(
    ("curve", "peers", "goal", "stops"),
    [
        ([(5, 6.1)], PEERS, "minimize", True),
        ([(5, 6.0)], PEERS, "minimize", False),
        ([(5, 5.9)], PEERS, "maximize", True),
        ([(4, 5), (5, 99)], PEERS, "minimize", False),
        ([(4, 99)], PEERS, "minimize", False),
        ([(10, 99)], PEERS, "minimize", False),
        ([(5, 99)], [*PEERS[:2], [(0, 1), (4, 1)]], "minimize", False),
    ],
)
def test_the_median_rule(curve, peers, goal, stops):
    assert bool(verdict(curve, peers, goal, grace=5)) == stops


async def admitted(packing, count=5):
    """How many get a place, if none leaves."""
    places = []

    async def stay():
        async with packing.place(Peaks(None)) as place:
            places.append(place)
            await asyncio.Event().wait()

    tasks = [asyncio.create_task(stay()) for _ in range(count)]
    await asyncio.sleep(0)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    return len(places)


@pytest.mark.parametrize(("host", "device", "fit"), [(1, 1, 4), (30, 1, 3), (1, 40, 2), (1, 60, 1)])
async def test_packing_follows_the_memory_seen(host, device, fit):
    packing = PackingPolicy(4, lambda: 100, lambda: 100)
    assert await admitted(packing) == 1
    async with packing.place(Peaks(None, host, device)) as place:
        place.typical = True
    assert await admitted(packing) == fit


async def test_concurrency_is_averaged_over_time():
    now = 0
    packing = PackingPolicy(2, lambda: None, lambda: None, lambda: now)
    async with packing.place(Peaks(None)) as first:
        first.typical = True
    async with contextlib.AsyncExitStack() as stack:
        long = await stack.enter_async_context(packing.place(Peaks(None)))
        now = 3
        async with packing.place(Peaks(None)) as short:
            now = 4
    assert [each.concurrency for each in (first, long, short)] == [1, 1.25, 2]
