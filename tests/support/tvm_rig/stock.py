"""Uses exported folders as their user would: in a new process that has TVM and no isotune.

As a program it takes the folders of `--format best` and `--format metaschedule`, for a matmul.
"""

import json
import runpy
import subprocess
import sys
from pathlib import Path
from types import ModuleType


def check(best, database):
    """Returns the database's times, the least first."""
    done = subprocess.run(
        [sys.executable, "-P", __file__, best, database], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _main(best, folder):
    # Only for speed: the first takes 25 s to import, and the second a few.
    sys.modules["tvm.s_tir.tensor_intrin"] = ModuleType("empty")
    sys.modules |= dict.fromkeys(("torch", "isotune", "isotune_runner"))
    import numpy as np
    import tvm
    import tvm_ffi
    from tvm import te
    from tvm.s_tir import meta_schedule as ms

    facts = json.loads((folder / "best.json").read_text())["tvm"]
    target = tvm.target.Target(facts["target"])
    shapes = [each["shape"] for each in facts["arguments"]]
    left, right = (te.placeholder(shape, "float32") for shape in shapes[:2])
    k = te.reduce_axis((0, shapes[0][1]))
    product = te.compute(shapes[2], lambda i, j: te.sum(left[i, k] * right[k, j], axis=k), "mine")

    database = ms.database.JSONDatabase(work_dir=str(folder), allow_missing=False)
    winner = runpy.run_path(str(best / "scheduled.py"))["Module"]
    exported = runpy.run_path(str(folder / "workload.py"))["Module"]
    for workload in (exported, te.create_prim_func([left, right, product])):
        schedule = ms.tir_integration.compile_tir(database, workload, target)
        assert tvm_ffi.structural_equal(schedule.mod, winner)

    built = tvm.tirx.build(schedule.mod, target)
    if target.kind.name == "llvm":
        library = json.loads((best / "best.json").read_text())["tvm"]["library"]
        for module in (built, tvm.runtime.load_module(str(best / library))):
            arrays = [np.random.default_rng(1).random(shape, np.float32) for shape in shapes]
            tensors = [tvm.runtime.tensor(each) for each in arrays]
            module["main"](*tensors)
            np.testing.assert_allclose(tensors[2].numpy(), arrays[0] @ arrays[1], rtol=1e-5)
    else:
        assert built.imports[0].inspect_source() == (best / "kernels.cl").read_text()
    records = database.get_top_k(database.commit_workload(exported), 1000)
    print(json.dumps([float(each.run_secs[0]) for each in records]))


if __name__ == "__main__":
    _main(*map(Path, sys.argv[1:]))
