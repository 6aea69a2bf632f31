import pytest
from pydantic import ValidationError

from isotune.manifest.validation_errors import mistakes
from tests.support.runs import COMMAND, tuning_run

PYTHON = {"python": {"inputs": "a.py:inputs", "function": "a.py:function"}}


@pytest.mark.parametrize(
    ("workload", "field", "value"),
    [
        (COMMAND, "clock", "device"),
        (COMMAND, "cache", "cold"),
        (COMMAND, "warmup", "1s"),
        (COMMAND, "rtol", 0.1),
        ({"replay": {"file": "a.json"}}, "cache", "warm"),
    ],
)
def test_a_field_that_a_workload_cannot_honour_is_refused(workload, field, value):
    tuning_run(measurement={field: value})
    with pytest.raises(ValidationError) as refusal:
        tuning_run(workload=workload, measurement={field: value})
    assert f"spec.measurement.{field}" in str(mistakes(refusal.value)[0])
