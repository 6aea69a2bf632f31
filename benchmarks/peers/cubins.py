"""TVM's side of the cubins benchmark: `tirx.build`, then its NVRTC call, with their defaults."""

import importlib
import sys
from typing import Any
from unittest.mock import patch

from benchmarks.cubins_stages import Stages


def main() -> None:
    # isotune keeps TVM from importing PyTorch, so the peer is spared that too.
    sys.modules["torch"] = None  # type: ignore[assignment]
    import tvm
    from tvm.support import nvcc

    stages = Stages()
    # `tvm.tirx.build` names the function, which hides its module.
    module = importlib.import_module("tvm.tirx.build")
    codegen_build = module.codegen_build

    def generate(functions: Any, target: Any) -> Any:
        stage = "source" if target.kind.name == "cuda" else "host module"
        return stages.timed(stage, codegen_build, functions, target)

    def build(function: Any, target: Any, config: dict[str, bool]) -> Any:
        with tvm.transform.PassContext(config=config):
            source = tvm.tirx.build(function, target).imports[0].inspect_source()
        options = [stages.nvrtc_option]
        return stages.timed("NVRTC", nvcc.compile_cuda, source, "cubin", "sm_90", options)

    with patch.object(module, "codegen_build", generate):
        for schedule in stages.schedules:
            function = tvm.ir.load_json(schedule["function"]).with_attr("global_symbol", "main")
            stages.build(build, function, tvm.target.Target(schedule["target"]), schedule["config"])
    stages.report()


if __name__ == "__main__":
    main()
