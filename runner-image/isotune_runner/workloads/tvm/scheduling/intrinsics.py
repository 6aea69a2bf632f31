"""Makes the few tensor intrinsics that a run needs, in place of all those of every back end.

`TuneContext` imports `tvm.s_tir.tensor_intrin`, which parses over a hundred TVMScript functions
and takes more than 20 s. Most runs need none of them, and a run on tensor cores needs seven.
"""

import ast
import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from tvm import s_tir

_PACKAGE = "tvm.s_tir.tensor_intrin"


@contextmanager
def not_imported() -> Iterator[None]:
    """Inside, the package seems empty. Outside, a user's file can still import the real one."""
    empty = ModuleType(_PACKAGE)
    sys.modules.setdefault(_PACKAGE, empty)
    try:
        yield
    finally:
        if sys.modules[_PACKAGE] is empty:
            del sys.modules[_PACKAGE]


def register_wmma(factors: str, sums: str, transposed: bool) -> dict[str, str]:
    """Registers a 16x16x16 product through dynamic shared memory. Returns its parts' names."""
    make, tile, scope = _generators(), (16, 16, 16), "shared.dyn"
    names: dict[str, str] = make.get_wmma_intrin_group(scope, scope, factors, sums, transposed)
    parts: dict[str, tuple[Any, ...]] = {
        "init": (make.get_wmma_fill_intrin, sums),
        "load_a": (make.get_wmma_load_intrin, factors, scope, False, False),
        "load_b": (make.get_wmma_load_intrin, factors, scope, True, transposed),
        "compute": (make.get_wmma_sync_intrin, factors, sums, transposed),
        "store": (make.get_wmma_store_intrin, sums, scope),
    }
    for part, (generator, *arguments) in parts.items():
        if s_tir.TensorIntrin.get(names[part], allow_missing=True) is None:
            s_tir.TensorIntrin.register(names[part], *generator(*tile, *arguments))
    return names


@functools.cache
def _generators() -> Any:
    """TVM's module of CUDA intrinsics, without the statements that make and register them all."""
    path = Path(s_tir.__file__).with_name("tensor_intrin") / "cuda.py"
    tree = ast.parse(path.read_text(encoding="utf-8"))
    tree.body = [
        node
        for node in tree.body
        if isinstance(node, ast.Import | ast.ImportFrom)
        or (isinstance(node, ast.FunctionDef) and node.name.startswith("get_wmma_"))
    ]
    module = ModuleType(f"{__name__}.generators")
    exec(compile(tree, path, "exec"), vars(module))
    return module
