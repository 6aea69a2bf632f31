import uuid

import pytest

from tests.support.gpu_cases import linger
from tests.support.gpu_driver import Gpu
from tests.support.shell import Shell


def test_two_winners_take_turns_on_a_gpu_that_admits_one_process(tmp_path, make_stand_in):
    stand_in, shell = make_stand_in([Gpu(f"GPU-{uuid.uuid4()}")]), Shell(tmp_path)
    stand_in.set_conditions(exclusive=True)
    shell.environment |= stand_in.environment | {"CUDA_VISIBLE_DEVICES": "0"}
    quick = {"finalists": 0, "warmup": "1ms"}
    for length in (1_000_000, 2_000_000):
        document = linger([length], measurement=quick, isolation={"policy": "Report"})
        shell("run", shell.write(document))

    gate = ("--retime", "--fail-if-slower", "5%")
    found = shell.json("compare", "linger@1", "linger@2", *gate, code=3)

    assert found["change"] == pytest.approx(1, abs=0.2)
    assert not stand_in.read()[0].live_contexts
