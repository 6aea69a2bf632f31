"""Lowers a GPU schedule as `tirx.build` does, and keeps what that would discard."""

from collections.abc import Mapping
from typing import Any

import tvm
from tvm import tirx

from isotune_runner.workloads.tvm.scheduling import tensor_cores


def lower(function: Any, name: str, target: Any, config: Mapping[str, object]) -> tuple[Any, Any]:
    """Returns the host function, while its launches can still be read, and the whole module."""
    hosts = []

    class KeepHost:
        def run_before_pass(self, module: Any, info: Any) -> None:
            if info.name == "tirx.MakePackedAPI":
                hosts.append(module[name])

    module = tvm.IRModule({name: function.with_attr("global_symbol", name)})
    pipeline, _, _ = tirx.get_tir_pipeline("s_tir")
    with tvm.transform.PassContext(
        instruments=[tvm.instrument.pass_instrument(KeepHost)()],
        config={**tensor_cores.lowering_config(function), **config},
    ):
        module = pipeline(tirx.transform.BindTarget(target.with_host("llvm"))(module))
    return hosts[0], module
