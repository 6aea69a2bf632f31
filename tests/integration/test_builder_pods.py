"""Builder pods speed a run up, and no fault of theirs changes what it finds."""

import asyncio
import json

import pytest
from aiohttp import web

from isotune.ledger import runs
from isotune_runner.build import builder_pods
from isotune_runner.build.builder_messages import SIGNATURE_HEADER
from tests.support.builder_pods import Site
from tests.support.kernel_manifests import array, kernel, output
from tests.support.runs import UID

SOURCE = """#if STEP == 7
#error not seven
#endif
void f(float *out, const float *x) {
  for (int i = 0; i < STEP; i++) for (int j = i; j < 64; j += STEP) out[j] = 2 * x[j];
}
"""
STEPS = list(range(1, 17))


@pytest.fixture
async def site(tmp_path, monkeypatch):
    """Each compile notes the process that began it, and takes long enough for pods to join."""
    (cc := tmp_path / "cc").write_text(
        '#!/bin/sh\ncase "$*" in *isotune-configured*) '
        f'echo $PPID >> {tmp_path}/compiles; sleep 0.3;; esac\nexec cc "$@"\n'
    )
    cc.chmod(0o755)
    monkeypatch.setenv("CC", str(cc))
    monkeypatch.setenv("ISOTUNE_BUILD_CACHE", "")
    spec = {"builders": {"count": 1}, "measurement": {"maxSamples": 2, "finalists": 0}}
    arguments = output(expect="2 * x"), array("x")
    async with Site(
        tmp_path, kernel(SOURCE, *arguments, values={"STEP": STEPS}, spec=spec)
    ) as made:
        yield made


async def tune(site):
    """How many processes compiled, how many compiles there were, and the warnings."""
    trials, summary = await site.tune()
    outcomes = {each.parameters["STEP"]: each.outcome for each in trials}
    assert outcomes == dict.fromkeys(STEPS, "Measured") | {7: "BuildFailed"}
    compiles = (site.folder / "compiles").read_text().split()
    return len(set(compiles)), len(compiles), summary.warnings


async def test_pods_share_the_builds_and_none_is_made_twice(site):
    await site.add_pod(builders=2)
    processes, *rest = await tune(site)
    assert processes > 1
    assert rest == [len(STEPS), []]


@pytest.mark.parametrize("fault", ["silence", "error", "altered binary"])
async def test_a_pod_that_fails_in_a_build_costs_no_trial(site, monkeypatch, fault):
    monkeypatch.setattr(builder_pods, "_SILENCE_SECONDS", 2)
    orders = []

    @web.middleware
    async def failing(request, handler):
        orders.extend([request] * (request.path == "/build"))
        if not orders:
            return await handler(request)
        if fault == "silence":
            await asyncio.Event().wait()
        if fault == "error":
            raise web.HTTPInternalServerError
        reply = await handler(request)
        body = json.loads(reply.body)
        body["entries"] = {name: text[::-1] for name, text in body.get("entries", {}).items()}
        return web.json_response(body, headers={SIGNATURE_HEADER: reply.headers[SIGNATURE_HEADER]})

    await site.add_pod(middleware=failing)
    await tune(site)
    assert orders


async def test_another_runs_pod_at_that_address_builds_nothing(site, monkeypatch):
    monkeypatch.setattr(builder_pods, "_STARTING_SECONDS", 0)
    await site.add_pod(build_key="another run's")
    processes, _, [warning] = await tune(site)
    assert processes == 1
    assert "port 8083" in warning


async def test_a_pod_with_other_files_is_not_used_and_the_run_says_so(site):
    definition = site.ledger.do(runs.definition, UID)
    await site.add_pod(definition=definition.model_copy(update={"files": {"k.c": "\n" + SOURCE}}))
    processes, _, [warning] = await tune(site)
    assert processes == 1
    assert warning.startswith("A builder pod is not used")
