"""Guesses a manifest from a Triton kernel's source, which is read and never run."""

import ast
import re
from collections.abc import Iterator
from typing import Any

_TILE = re.compile("BLOCK|TILE|CHUNK", re.IGNORECASE)
# By `make_inputs`, or by a file of problems.
_TAKEN = ("seed", "dtype", "like", "weight")
_SCALARS = {"int": "1", "float": "1.0", "bool": "False", "str": '""'}
# By the most axes of any input: the first dimension's values, and each other's.
_SIZES = {1: ([2**16, 2**20, 2**24], 1024), 2: ([16, 256, 4096], 1024), 3: ([1, 8, 32], 64)}
_INPUTS = """import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def make_inputs({arguments}dtype="{dtype}"):
    like = {{"device": DEVICE, "dtype": getattr(torch, dtype)}}
{lines}
    return ({names})
"""
_NO_WRAPPER = """

def launch(x):
    raise NotImplementedError("call the code that launches {kernel} here, and return its outputs")
"""


class NoKernel(Exception):
    pass


def spec_for(tree: ast.Module, file: str, name: str) -> dict[str, Any]:
    functions = [each for each in tree.body if isinstance(each, ast.FunctionDef)]
    kernels = {each.name: each for each in functions if _is_decorated(each, "jit")}
    if name not in kernels:
        raise NoKernel(
            f"has no @triton.jit function {name}; it has: {', '.join(kernels) or 'none'}"
        )
    kernel = kernels[name]
    wrapper = next(
        (e for e in functions if e.name not in kernels and any(_launches(e, name))), None
    )
    makers = _inputs(wrapper) if wrapper else {"x": ["size"]}
    shapes = [each for each in makers.values() if isinstance(each, list)]
    dimensions = [*dict.fromkeys(name for each in shapes for name in each)]
    bench = _INPUTS.format(
        arguments="".join(f"{each}, " for each in ("seed", *dimensions)),
        dtype="float16" if ".dot(" in ast.unparse(kernel) else "float32",
        lines="\n".join(
            f"    {name} = " + (e if isinstance(e, str) else f"torch.randn({', '.join(e)}, **like)")
            for name, e in makers.items()
        ),
        names=", ".join(makers) + "," * (len(makers) == 1),
    )
    own = "inputs.py" if file != "inputs.py" else "bench.py"
    python = {
        "inputs": f"{own}:make_inputs",
        "function": f"{file}:{wrapper.name}" if wrapper else f"{own}:launch",
        "triton": {"kernel": f"{file}:{name}"},
    }
    spec: dict[str, Any] = {"workload": {"python": python}}
    if dimensions:
        first, other = _SIZES[min(max(map(len, shapes)), 3)]
        values = [first, *([other] for _ in dimensions[1:])]
        listed = [{"name": n, "values": v} for n, v in zip(dimensions, values, strict=True)]
        spec["problems"] = {"dimensions": listed}
    if not _is_decorated(kernel, "autotune"):
        spec["space"] = {"parameters": [*_parameters(kernel, next(_launches(tree, name), None))]}
    return spec | {"files": {own: bench + _NO_WRAPPER.format(kernel=name) * (not wrapper)}}


def _is_decorated(function: ast.FunctionDef, word: str) -> bool:
    names = (ast.unparse(getattr(each, "func", each)) for each in function.decorator_list)
    return any(each.endswith(word) for each in names)


def _launches(within: ast.AST, kernel: str) -> Iterator[ast.Call]:
    for node in ast.walk(within):
        match node:
            case ast.Call(
                func=ast.Subscript(value=ast.Name(id=name))
                | ast.Attribute(value=ast.Name(id=name), attr="warmup" | "run")
            ) if name == kernel:
                yield node


def _inputs(wrapper: ast.FunctionDef) -> dict[str, list[str] | str]:
    """For each argument with no default, the names of a tensor's axes, or else a literal."""
    taken = [*wrapper.args.posonlyargs, *wrapper.args.args]
    taken = taken[: len(taken) - len(wrapper.args.defaults)]
    axes: dict[str, dict[int, str]] = {each.arg: {} for each in taken}
    count: list[str] = []
    for node in ast.walk(wrapper):
        if not isinstance(node, ast.Assign):
            continue
        target, value = ast.unparse(node.targets[0]).strip("()"), ast.unparse(node.value)
        if found := re.fullmatch(r"(\w+)\.(?:shape|size\(\))", value):
            axes.get(found[1], {}).update(enumerate(re.findall(r"\w+", target) * ("," in target)))
        elif target.isidentifier():
            if found := re.fullmatch(r"(\w+)\.(?:shape\[(\d)\]|size\((\d)\))", value):
                axes.get(found[1], {})[int(found[2] or found[3])] = target
            count += [target] * value.endswith(".numel()")
    shapes = {
        name: [own[at] if own.get(at, "_") != "_" else f"{name}_{at}" for at in range(max(own) + 1)]
        for name, own in axes.items()
        if own
    }
    usual = next(iter(shapes.values()), count[:1] or ["size"])
    return {
        _free(each.arg): _SCALARS.get(
            ast.unparse(each.annotation or ast.Pass()), [*map(_free, shapes.get(each.arg, usual))]
        )
        for each in taken
    }


def _free(name: str) -> str:
    return name + "_" * (name in _TAKEN)


def _parameters(kernel: ast.FunctionDef, launch: ast.Call | None) -> Iterator[dict[str, Any]]:
    """A tile that the wrapper works out, as to hold a whole row, is left to it."""
    names = [each.arg for each in kernel.args.args]
    passed: dict[str | None, ast.expr] = dict(
        zip(names[::-1], kernel.args.defaults[::-1], strict=False)
    )
    passed.update(zip(names, launch.args if launch else (), strict=False))
    passed |= {each.arg: each.value for each in (launch.keywords if launch else ())}
    for each in kernel.args.args:
        if "constexpr" in ast.unparse(each.annotation or ast.Pass()) and _TILE.search(each.arg):
            match passed.get(each.arg, ast.Constant(64)):
                case ast.Constant(value=int(size)):
                    values = [size * n // 4 for n in (1, 2, 4, 8, 16) if size * n >= 64 or n == 4]
                    yield {"name": each.arg, "values": values, "default": size}
    yield _option("num_warps", [2, 4, 8], passed)
    if any(isinstance(each, ast.For) for each in ast.walk(kernel)):
        yield _option("num_stages", [2, 3, 4], passed)


def _option(name: str, values: list[int], passed: dict[str | None, ast.expr]) -> dict[str, Any]:
    """The default is the wrapper's own number, or else Triton's, which is the middle one."""
    given = getattr(passed.get(name), "value", None)
    default = given if type(given) is int else values[1]
    return {"name": name, "values": sorted({*values, default}), "default": default}
