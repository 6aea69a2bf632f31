import re

import numpy as np
import pytest

from isotune.manifest.parsing import ManifestError
from isotune.schema.workloads.kernel_dtypes import DTYPES
from isotune_runner.workloads.kernel import dtypes
from tests.support.kernel_manifests import array, kernel, output, scalar
from tests.unit.isotune_runner.workloads.test_kernel_fields import GPU, described, parse

TYPED = {"values": {"T": ["float32", "int32"]}}


@pytest.mark.parametrize(
    ("said", "arguments", "fields"),
    [
        ("[0].dtype: must be one of bool, ", [array("xs", dtype="float")], {}),
        ("[0].dtype: T is no parameter", [array("xs", dtype="{T}")], {}),
        ("[0].dtype: must be text", [array("xs", dtype={"T": None})], TYPED),
        ("[0].dtype: T may be 'half'", [array("xs", dtype="{T}")], {"values": {"T": ["half"]}}),
        ("[0].value: does not fit float32", [scalar("by", "2j", "{T}")], TYPED),
        (
            "[1].tensorMap.outOfBounds: TMA has no NaN of int32",
            [output(dtype="{T}"), described(outOfBounds="nan")],
            GPU | TYPED,
        ),
        ("[1].tensorMap.of: TMA has no", [output(dtype="complex128"), described()], GPU),
    ],
)
def test_a_mistaken_dtype_is_refused_with_the_manifest(tmp_path, said, arguments, fields):
    with pytest.raises(ManifestError, match=re.escape(f"spec.workload.kernel.arguments{said}")):
        parse(tmp_path, kernel("", *arguments, **fields))


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_contents_are_finite_and_varied_and_no_answer_equals_two_poisons(dtype):
    values = dtypes.random(dtype, (8, 32), np.random.default_rng(0))
    assert (values.shape, values.dtype) == ((8, 32), dtypes.stored(dtype))
    values = dtypes.widened(values)
    assert np.isfinite(values).all() and len(np.unique(values)) > 1
    assert values.imag.any() == dtypes.is_complex(dtype)
    first, second = (dtypes.widened(dtypes.poison(dtype, (2,), draw)) for draw in (2, 3))
    assert (first != second).all()
