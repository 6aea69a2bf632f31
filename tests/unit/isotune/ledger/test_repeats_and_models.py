"""The finals of trials that share a binary, and the last claim of a model's run."""

import pytest

from isotune.ledger import claims, finals, trials
from isotune.protocol.messages import ClaimRequest, FinalsReport, Report, Stage
from isotune.results.status import Placement, status_of
from isotune.results.whole_model import latencies
from isotune.schema.problems import Dimension, Problem, ProblemSet
from isotune.schema.table import ModelStatus
from isotune.schema.trial import NO_ANSWERS, Candidate
from tests.support.runs import START, Scene, result

FOUND = ModelStatus(value=2, untuned=3, onnxruntime=1, isolation="Clean", digest="0")


def test_a_repeat_takes_no_finalists_place_and_falls_with_its_first(database):
    scene = Scene(database, budget=4, finalists=2)
    who = scene.join("runner")
    scene.try_out(who, "first", 1.0)
    scene.try_out(who, "rival", 1.1)
    for key in ("twin", "triplet"):
        scene.claim(who, [key])
        scene.ledger.do(trials.report, who, Report(key=key, result=result(1.0, same_as=1)))
    lineup = scene.claim(who).lineup
    assert [each.key for each in lineup.candidates] == ["first", "rival"]
    scene.report_finals(who, lineup, first=None, rival=1.1)
    assert scene.summary().best.key == "rival"
    scene.ledger.close()


@pytest.fixture
def tuned(database):
    """One subgraph has worked, one has failed, and one could not be checked."""
    scene = Scene(database, budget=3, workload={"tvm": {"model": "/m.onnx"}})
    rows = [Problem(values={"subgraph": name}) for name in "abc"]
    found = ProblemSet(dimensions=[Dimension(name="subgraph")], problems=rows)
    who = scene.join("runner", problems=found)
    offers = [Candidate(key=f"default@{n}", default=True) for n in range(3)]
    scene.ledger.do(claims.claim, who, ClaimRequest(offers=offers, window=3, cursor=0))
    scene.report(who, "default@0", 1.0)
    scene.report(who, "default@1", None)
    scene.report(who, "default@2", None, message=f"{NO_ANSWERS}: NaN")
    yield scene, who, scene.claim(who).lineup
    scene.ledger.close()


def end(scene, who, lineup, **answer):
    scene.ledger.do(finals.report, who, FinalsReport(number=lineup.number, standings=[], **answer))
    return status_of(scene.summary(), Placement(0), None, START)


def test_only_a_subgraph_whose_schedules_failed_loses_its_default(tuned):
    _, _, lineup = tuned
    assert [each.key for each in lineup.candidates] == ["default@0"]
    assert (lineup.of_model, lineup.failed) == (True, [1])


def test_the_claim_passes_on_when_its_runner_dies(tuned):
    scene, who, lineup = tuned
    scene.die(who)
    assert scene.claim(other := scene.join("other")).lineup == lineup
    assert end(scene, other, lineup, model=FOUND).model == FOUND


def test_a_failed_model_fails_the_run_until_it_is_revised(tuned):
    scene, who, lineup = tuned
    status = end(scene, who, lineup, failure="wrong.")
    assert (status.condition("Failed").reason, status.model) == ("ModelFailed", None)
    scene.revise(3, workload={"tvm": {"model": "/m.onnx"}})
    assert scene.summary().stage is Stage.FINALS
    assert scene.claim(who).lineup.of_model


def test_a_disturbed_model_is_not_called_isolated(tuned):
    status = end(*tuned, model=FOUND.model_copy(update={"isolation": "Disturbed"}))
    assert status.condition("Isolated").reason == "Disturbed"


def test_the_status_says_who_is_faster_and_names_what_was_not_tuned(tuned):
    status = end(*tuned, model=FOUND.model_copy(update={"untunable": ["take_7"]}))
    on_a_cpu = [each.model_copy(update={"kind": "cpu"}) for each in status.devices]
    said = dict(latencies(status.model_copy(update={"devices": on_a_cpu})))
    assert said["onnxruntime"].endswith("so onnxruntime is 2.00x faster")
    assert said["Untuned"].endswith("so the tuned model is 1.50x faster")
    assert any("TVM can't tune take_7" in each for each in status.warnings)
