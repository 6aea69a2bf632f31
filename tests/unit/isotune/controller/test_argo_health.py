"""The chart's health check for Argo CD, in its Lua 5.1, on the statuses of real passes."""

from lupa.lua51 import LuaRuntime

from tests.support.runs import REPOSITORY

SCRIPT = (REPOSITORY / "charts/isotune/files/argocd-health.lua").read_text()


def health(world, name="a"):
    lua = LuaRuntime()
    lua.globals().obj = lua.table_from(world.bodies[name], recursive=True)
    found = lua.execute(SCRIPT)
    assert found.message
    return found.status


async def test_a_runs_life(world):
    world.apply(budget=1, suspend=True)
    assert health(world) == "Progressing"
    await world.look()
    assert health(world) == "Suspended"
    world.edit(suspend=False)
    await world.look()
    assert health(world) == "Progressing"
    world.pod({"phase": "Running"})
    world.trial()
    await world.look()
    assert health(world) == "Healthy"
    world.edit(search={"maxTrials": 2})
    assert health(world) == "Progressing"


async def test_a_failed_run(world):
    world.apply(objective={"metric": "loss"}, space={"constraints": ["unknown > 1"]})
    await world.look()
    assert health(world) == "Degraded"
