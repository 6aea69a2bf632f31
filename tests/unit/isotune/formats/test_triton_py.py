"""How an export knows a problem from a launch. tests/integration/triton runs real ones."""

import pytest

from isotune.formats import triton_py
from isotune.formats.serving_stacks import Unfit
from isotune.schema.trial import Isolation, KernelLaunch, Trial


def trial(problem, *launches, shared=(), block=16, sizes=()):
    return Trial(
        number=1,
        key="k",
        parameters={"BLOCK": block},
        problem=problem,
        outcome="Measured",
        value=1,
        device="d",
        isolation=Isolation(verdict="Clean"),
        launches=[
            KernelLaunch(kernel="k", key=each, sizes=dict(sizes), shared=[*shared])
            for each in launches
        ],
    )


def exported(*trials, constraints=()):
    rows = [{"problem": each.problem, "parameters": each.parameters} for each in trials]
    _, source = triton_py.module({"rows": rows, "constraints": [*constraints]}, trials)
    assert "isotune." not in source.partition('"""\n\n')[2]
    exec(source, module := {"__name__": "tuned"})
    return module


def problem_at(module, **given):
    return {name: module["_read"](e, given) for name, e in module["_PLAN"]["dimensions"].items()}


def test_a_dimension_is_read_from_what_follows_it_and_not_from_its_namesake():
    module = exported(*(trial({"N": n}, {"N": 7, "slots": 2 * n}) for n in (4, 32)))
    assert problem_at(module, N=7, slots=20) == {"N": 10}
    assert module["_PLAN"]["fixed"] == {"N": [7]}


def test_a_text_is_read_from_the_dtype():
    names = {"half": "float16", "brain": "bfloat16"}
    module = exported(*(trial({"kind": ours}, {"dtype": e}) for ours, e in names.items()))
    assert problem_at(module, dtype="bfloat16") == {"kind": "brain"}
    assert problem_at(module, dtype="float32") == {"kind": None}


def test_another_dtype_or_a_size_that_a_constraint_cannot_see_gets_no_configuration():
    trials = [trial({"m": m, "width": 64}, {"M": m, "K": 64, "dtype": "float16"}) for m in (2, 8)]
    assert exported(*trials)["_PLAN"]["required"] == ["dtype"]
    plan = exported(*trials, constraints=["width % BLOCK == 0"])["_PLAN"]
    assert plan["required"] == ["K", "dtype"]


def test_with_no_autotune_key_any_integer_that_follows_no_dimension_is_watched():
    assert exported(trial({}, {}, sizes={"n": 9}))["_PLAN"]["fixed"] == {"n": [9]}
    trials = [trial({"m": m}, {}, sizes={"m": m, "stride": 4 * m, "n": 9}) for m in (2, 8)]
    assert exported(*trials)["_PLAN"]["fixed"] == {"n": [9]}
    assert exported(trial({}, {"m": 2}, sizes={"n": 9}))["_PLAN"]["fixed"] == {"m": [2]}


@pytest.mark.parametrize(
    ("trials", "words"),
    [
        ([trial({"m": m}, {"padded": m + 15}) for m in (1, 17)], "dimension m"),
        ([trial({"m": m}, {"M": m}, {"M": 2 * m}) for m in (1, 17)], "dimension m"),
        ([trial({}, {}, shared=["BLOCK"], block=n) for n in (16, 32)], "take BLOCK themselves"),
    ],
)
def test_what_a_launch_cannot_tell_or_apply_is_refused(trials, words):
    with pytest.raises(Unfit, match=words):
        exported(*trials)
