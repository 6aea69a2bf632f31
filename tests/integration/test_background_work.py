"""A command can't save time by exiting before its work is done."""

import sys

import pytest

from isotune.schema.trial import Outcome
from isotune_runner.errors import Unavailable
from tests.support import sites

POOL = "import multiprocessing as m; p = m.get_context('spawn').Pool(1); p.map(abs, [1]); p.close()"


@pytest.fixture
async def start(tmp_path):
    async with sites.executors(tmp_path) as start_executor:

        def start(metric="time", program="sh"):
            workload = {"command": {"args": [program, "-c", "{way}"]}}
            files = {"shell": '#!/bin/sh\nexec sh "$@"'}
            return start_executor(workload, files, {"way": "true"}, objective={"metric": metric})

        yield start


async def test_work_left_running_fails_a_timed_program(start):
    trials = await start()
    for way in ("sleep 60 &", "setsid sleep 60 > /dev/null 2>&1 &", "setsid -f setsid -f sleep 60"):
        result = await trials(way=way)
        assert result.outcome is Outcome.WRONG_RESULT
        assert "sleep was still running in the background" in result.message
    standings = await trials.finals("sleep 60 &", "true")
    assert [each.result.outcome for each in standings] == [Outcome.WRONG_RESULT, Outcome.MEASURED]


async def test_helpers_that_end_with_it_do_not(start):
    trials = await start()
    ways = ("sleep 60 & trap 'kill $!' EXIT; sleep 0.4", f'{sys.executable} -c "{POOL}"', "true")
    assert [(await trials(way=way)).outcome for way in ways] == [Outcome.MEASURED] * 3


async def test_a_printed_value_stands_with_a_warning(start):
    trials = await start("loss")
    assert (await trials(way="""echo '{"loss": 1}'""")).value == 1
    assert trials.executor.warnings == []
    assert (await trials(way="""sleep 60 & echo '{"loss": 2}'""")).value == 2
    assert [each.code for each in trials.executor.warnings] == ["LeftRunning"]


async def test_a_program_that_goes_missing_is_no_candidates_fault(start):
    trials = await start(program="./shell")
    (trials.context.files / "shell").unlink()
    with pytest.raises(Unavailable, match="has gone"):
        await trials()
