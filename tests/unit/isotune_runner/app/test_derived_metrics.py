import pytest

from isotune.protocol.messages import Definition
from isotune_runner.app.derived_metrics import DerivedMetrics
from isotune_runner.errors import WorkloadError
from tests.support.runs import COMMAND, result, tuning_run


def derived(objective, size=8):
    spec = tuning_run(
        workload=COMMAND,
        space={"parameters": [{"name": "SIZE", "values": [size]}]},
        metrics=[
            {"name": "each", "expression": "time / SIZE"},
            {"name": "rate", "expression": "1 / each"},
        ],
        objective={"metric": objective},
    ).spec
    return DerivedMetrics(Definition.of(spec, {}, "cpu"))(
        result(2.0, low=1.0, high=4.0), {"SIZE": size}
    )


def test_metrics_leave_a_timed_objective_alone():
    assert (derived("time").value, derived("time").metrics["rate"]) == (2, 4)


def test_a_derived_objective_gets_the_interval_in_its_own_order():
    found = derived("rate")
    assert (found.low, found.value, found.high, found.metrics["time"]) == (2, 4, 8, 2)


def test_a_metric_that_cant_be_worked_out_is_named():
    with pytest.raises(WorkloadError, match=r"spec\.metrics\[0\]\.expression"):
        derived("time", size=0)
