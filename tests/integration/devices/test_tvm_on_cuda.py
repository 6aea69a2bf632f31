"""TVM's candidates, as real cubins, through the CUDA back end on the stand-in."""

import numpy as np
import pytest

from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner.workloads.tvm.scheduling import load
from tests.support.device_contract.bench import Bench, discover


def softmax(data):
    power = np.exp(data - data.max(axis=-1, keepdims=True))
    return power / power.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize(
    ("operator", "shapes", "dtype", "launches", "reference", "tolerance"),
    [
        ("softmax", [[24, 40]], "float32", 4, softmax, 1e-6),
        ("matmul", [[48, 48]] * 2, "float32", 1, np.matmul, 1e-4),
        ("matmul", [[48, 48]] * 2, "float16", 2, np.matmul, 1e-2),
    ],
)
def test_the_untuned_candidate_matches_numpy(
    stand_in, tmp_path, operator, shapes, dtype, launches, reference, tolerance
):
    info = discover("cuda", stand_in.environment)[0]
    workload = load(TvmWorkload(operator=operator, shapes=shapes, dtype=dtype), tmp_path, info)
    program = workload.build(workload.default())
    *inputs, output = arguments = workload.problem(seed=1).arguments

    with Bench(info, stand_in.environment) as bench:
        ran = bench.run(program, **{each.name: each.initial for each in arguments})

    expected = reference(*(each.initial.astype(np.float64) for each in inputs))
    np.testing.assert_allclose(ran.arrays[output.name], expected, rtol=0, atol=tolerance)
    gpu = stand_in.read()[0]
    assert (len(program.launches), gpu.launches, gpu.refusals) == (launches, launches, 0)
