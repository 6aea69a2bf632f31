"""Every use of Triton's private interfaces. They are tested with Triton 3.6 and 3.9.

`isotune record` loads this file in programs that have no isotune, and its first part is also the
start of each export for Triton. So it uses only Python's own library, and imports Triton late.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import dis
import hashlib
import importlib
import inspect
import io
import marshal
import os
import pickle
import pkgutil
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_UNSET = {"num_ctas": 1, "maxnreg": "None", "ir_override": "None"}
_OLDEST = (3, 6)


class Unsupported(Exception):
    """The message says what isotune does not know, and the remedy."""


class RuledOut(Exception):
    """The kernel's own `early_config_prune` leaves none of the configurations."""


def require_tested() -> None:
    import triton

    major, minor = map(int, re.findall("[0-9]+", triton.__version__)[:2])
    if major != _OLDEST[0] or minor < _OLDEST[1]:
        raise Unsupported(
            f"this is Triton {triton.__version__}, and isotune works with 3.6 and later releases "
            "of Triton 3; install one, as in: pip install 'triton>=3.6,<4'"
        )


def is_kernel(value: object) -> bool:
    from triton.runtime.jit import KernelInterface

    return isinstance(value, KernelInterface)


def plain(value: Any) -> Any:
    """A number, text or boolean that stands for an argument."""
    value = value.value if type(value).__name__ == "constexpr" else value
    if type(value) in (bool, int, str) or (type(value) is float and abs(value) < float("inf")):
        return value
    if hasattr(value, "data_ptr"):
        return plain(value.dtype)
    return str(getattr(value, "__name__", value)).removeprefix("torch.")[:200]


class Kernel:
    """A `@triton.jit` function, with any `@triton.autotune` and `@triton.heuristics` round it."""

    def __init__(self, outermost: Any) -> None:
        from triton.runtime.autotuner import Autotuner, Heuristics

        require_tested()
        self._outermost = self._jit = outermost
        self._layers: list[Any] = []
        while is_kernel(self._jit.fn):
            if not isinstance(self._jit, (Autotuner, Heuristics)):
                wrapper = type(self._jit).__name__
                raise Unsupported(f"it is wrapped in a {wrapper}; name the kernel within that")
            self._layers.append(self._jit)
            self._jit = self._jit.fn
        self._autotuner = next((e for e in self._layers if isinstance(e, Autotuner)), None)
        taken = inspect.signature(self._jit.fn).parameters
        self.name: str = self._jit.fn.__name__
        self.arguments = [*taken]
        self.constants = [n for n, each in taken.items() if "constexpr" in str(each.annotation)]
        self.keys: list[str] = [*self._autotuner.keys] if self._autotuner else []
        listed = [each.kwargs for each in getattr(self._autotuner, "configs", ())]
        # A list may also give an ordinary argument, or an option of one of Triton's back ends.
        self.forceable = {*self.constants, *OPTIONS, "ir_override"}.union(*listed)
        self._defaults = {n: e.default for n, e in taken.items() if e.default is not e.empty}
        self._usual = self._defaults | (listed[0] if listed else {})
        self.is_interpreted = type(self._jit).__name__ == "InterpretedFunction"
        self._survivors: dict[str, Any] = {}

    def configurations(self) -> list[dict[str, Any]]:
        """Its autotune list, each with the same names."""
        listed = [each.all_kwargs() for each in getattr(self._autotuner, "configs", ())]
        names = dict.fromkeys(name for each in listed for name in each)
        rows = [{name: plain(each.get(name)) for name in names} for each in listed]
        unset = [name for name in _UNSET if all(row.get(name) == _UNSET[name] for row in rows)]
        return [{name: row[name] for name in names if name not in unset} for row in rows]

    def key_of(self, named: Mapping[str, Any]) -> dict[str, Any]:
        named = {**self._defaults, **named}
        key = {name: plain(named[name]) for name in self.keys if name in named}
        for name in self.arguments:
            if hasattr(tensor := getattr(named.get(name), "base", named.get(name)), "data_ptr"):
                return {**key, "dtype": key.get("dtype", plain(tensor))}
        return key

    def on_launch(self, handle: Callable[[Sequence[Any], dict[str, Any]], Any]) -> None:
        """From now on it gets each launch's arguments, and calls `launch` or `launch_as_usual`."""
        self._outermost.run = lambda *args, **kwargs: handle(args, kwargs)

    def launch_as_usual(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return type(self._outermost).run(self._outermost, *args, **kwargs)

    def launch(
        self,
        choices: Callable[[dict[str, Any]], Iterable[Mapping[str, Any]]],
        args: Sequence[Any],
        kwargs: dict[str, Any],
    ) -> Any:
        """With the first choice that the kernel allows. `choices` gets the arguments by name.

        It is what Triton does once it has tuned: heuristics and the configuration's `pre_hook`
        run, and `reset_to_zero` and `restore_value`, which serve its benchmarks, do not.
        """
        args, kwargs, forced = [*args], {**kwargs}, set[str]()

        def named() -> dict[str, Any]:
            return {**dict(zip(self.arguments, args, strict=False)), **kwargs}

        def force(values: Mapping[str, Any]) -> None:
            forced.update(values)
            kwargs.update(values)
            for at, name in enumerate(self.arguments[: len(args)]):
                if name in values:
                    args[at] = kwargs.pop(name)

        if not self._autotuner:
            if (chosen := next(iter(choices(named())), None)) is None:
                raise RuledOut
            force(_typed(chosen, self._usual | named()))
        for layer in self._layers:
            if self._autotuner and layer is self._autotuner:
                allowed = (self._survivor(each, args, kwargs) for each in choices(named()))
                if (config := next(filter(None, allowed), None)) is None:
                    raise RuledOut
                # A wrapper may read it, as to learn how many partial results there are.
                layer.best_config = config
                force(config.all_kwargs())
                if config.pre_hook:
                    config.pre_hook(named())
            else:
                for name, heuristic in layer.values.items():
                    if name not in forced:
                        kwargs[name] = heuristic(named())
        return type(self._jit).run(self._jit, *args, **kwargs)

    def _survivor(
        self, chosen: Mapping[str, Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        """`perf_model` only guesses at speed, so it is not asked."""
        assert self._autotuner
        prune, named = self._autotuner.early_config_prune, dict(zip(self.arguments, args))  # noqa: B905
        asked = repr((chosen, prune and self.key_of({**named, **kwargs})))
        if asked not in self._survivors:
            left = [config := self._config(chosen, {**named, **kwargs})]
            if prune:
                # It may compare configurations with each other, and change them.
                others = [_copied(each) for each in self._autotuner.configs if each != config]
                left = prune([config, *others], named, **kwargs) or []
            self._survivors[asked] = next((each for each in left if each == config), None)
        return self._survivors[asked]

    def _config(self, chosen: Mapping[str, Any], named: dict[str, Any]) -> Any:
        """What `chosen` lacks is as in the first of the list."""
        assert self._autotuner
        rows, configs = self.configurations(), self._autotuner.configs
        if (wanted := {**rows[0], **chosen}) in rows:
            return _copied(configs[rows.index(wanted)])
        config = _copied(configs[0])
        for name, value in _typed(chosen, self._usual | named).items():
            # The list may have an object that this value stands for, such as a dtype.
            known = (c for c, row in zip(configs, rows, strict=True) if row.get(name) == value)
            own = next((each.all_kwargs().get(name) for each in known), value)
            (vars(config) if name in OPTIONS else config.kwargs)[name] = own
        hooked = [at for at, each in enumerate(configs) if each.pre_hook] or [0]
        nearest = max(hooked, key=lambda at: len(rows[at].items() & wanted.items()))
        config.pre_hook = configs[nearest].pre_hook
        return config


def _copied(config: Any) -> Any:
    config = copy.copy(config)
    config.kwargs = {**config.kwargs}
    return config


def _typed(chosen: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    """A text names a dtype where the kernel usually gets one."""
    from triton import language

    def typed(value: Any, like: Any) -> Any:
        if value == "None":
            return None
        if isinstance(value, str) and isinstance(like, language.dtype):
            return getattr(language, value, None) or language.dtype(value)
        return value

    return {name: typed(value, usual.get(name)) for name, value in chosen.items()}


# The rest is not exported.


def on_autotuned_launch(
    handle: Callable[[Kernel, Sequence[Any], dict[str, Any], Callable[[], Any]], Any],
) -> None:
    """From now on it gets each launch of any autotuned kernel, and a way to go on as usual."""
    autotuner = sys.modules["triton.runtime.autotuner"].Autotuner
    usual, kernels = autotuner.run, dict[int, Kernel]()

    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            kernel = kernels.get(id(self)) or kernels.setdefault(id(self), Kernel(self))
        except Unsupported:
            return usual(self, *args, **kwargs)
        return handle(kernel, args, kwargs, lambda: usual(self, *args, **kwargs))

    autotuner.run = run


def function_of(kernel: Any) -> Any:
    """The Python function within all its layers."""
    return function_of(kernel.fn) if hasattr(kernel, "fn") else kernel


def choose_interpreter(wanted: bool) -> None:
    """Call it before anything has imported Triton."""
    os.environ["TRITON_INTERPRET"] = str(int(wanted))
    require_tested()
    if wanted:
        from triton.runtime import interpreter

        def patch(tensor: Any, scope: Any, usual: Any = interpreter._patch_lang_tensor) -> None:
            usual(tensor, scope)
            # Triton 3.6 gives NumPy an array here, which it has refused since 2.4.
            scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

        interpreter._patch_lang_tensor = patch


class Binary(NamedTuple):
    files: dict[str, bytes]
    hash: str
    metrics: dict[str, float]


class Source:
    """One specialisation of a kernel, as Triton's own binder has made it for a launch."""

    def __init__(self, source: Any, target: Any, options: dict[str, Any]) -> None:
        from triton._C.libtriton import get_cache_invalidating_env_vars

        self.name: str = source.name
        self._parts, self._variables = (source, target, options), get_cache_invalidating_env_vars()
        self._hash = source.hash()
        told: tuple[object, ...] = (
            self._hash,
            target,
            sorted(options.items()),
            sorted(self._variables.items()),
        )
        # Triton's hash misses any global that is no constexpr, such as ACCUMULATOR = tl.float32.
        with contextlib.suppress(Exception):  # Then no builder compiles it, and nothing keeps it.
            (pickler := _ByValue(io.BytesIO())).dump(source.fn)
            told = (*told, pickler.named)
        self.key = hashlib.sha256(repr(told).encode()).hexdigest()

    def packed(self) -> bytes:
        """All that `compile_packed` needs. It imports none of the user's files if it can help it,
        since they may open the GPU, or define other kernels where there is none."""
        variables = {name: text for name, text in os.environ.items() if name.startswith("TRITON_")}
        pickle.dump((self._hash, variables | self._variables, sys.path), file := io.BytesIO())
        _ByValue(file).dump(self._parts)
        return file.getvalue()

    def compile(self) -> Any:
        from triton.compiler.compiler import compile

        compiled = compile(*self._parts)
        compiled.isotune_metrics = _metrics(compiled)
        return compiled

    def load(self, binary: Binary) -> Any:
        from triton.compiler import CompiledKernel

        with tempfile.TemporaryDirectory(prefix="isotune-") as folder:
            for name, content in binary.files.items():
                Path(folder, name).write_bytes(content)
            paths = {name: str(Path(folder, name)) for name in binary.files}
            compiled = CompiledKernel(self._parts[0], paths, binary.hash)
        compiled.isotune_metrics = binary.metrics
        return compiled


def on_compile(handle: Callable[[Source], Any]) -> None:
    """In place of the compiler, for kernels that have not been launched yet."""
    import triton.compiler

    triton.compiler.compile = lambda source, target, options: handle(
        Source(source, target, options)
    )


def metrics_of(launched: Any) -> dict[str, float]:
    """Of what a launch returned."""
    return dict(getattr(launched, "isotune_metrics", {}))


class NotPortable(Exception):
    """Another process can't make the same kernel of its source."""


class TooMuchSharedMemory(Exception):
    """Its argument is the bytes that the kernel needs."""


class _Allocated(Exception):
    pass


def prepare_compiler(most_shared_memory: int) -> None:
    """For a process that only compiles. It starts no thread, so that the process can be forked."""
    choose_interpreter(False)
    from triton.backends.nvidia.compiler import CUDABackend
    from triton.runtime import cache

    importlib.import_module("triton.compiler.code_generator")
    # Hashing Triton's own files takes a second, and each cache here serves one compile.
    cache.triton_key = lambda: ""

    def make_llir(backend: Any, module: Any, *rest: Any, usual: Any = CUDABackend.make_llir) -> Any:
        needed = _shared_memory(module, lambda copied: usual(backend, copied, *rest))
        if needed > most_shared_memory:
            raise TooMuchSharedMemory(needed)
        return usual(backend, module, *rest)

    CUDABackend.make_llir = make_llir


def _shared_memory(module: Any, lower: Callable[[Any], object]) -> int:
    """Lowers a copy only until that is allocated. The stages after it take most of the time."""
    from triton._C.libtriton import ir, nvidia

    with tempfile.NamedTemporaryFile(suffix=".ttgir", buffering=0) as file:
        file.write(str(module).encode())
        copied = ir.parse_mlir_module(file.name, module.context)
    copied.context, passes = module.context, nvidia.passes.ttgpuir
    usual = passes.add_allocate_shared_memory_nv

    def allocate(manager: Any, *rest: Any) -> None:
        usual(manager, *rest)
        manager.run(copied, "make_llir")
        raise _Allocated

    passes.add_allocate_shared_memory_nv = allocate
    try:
        with contextlib.suppress(_Allocated):
            lower(copied)
    finally:
        passes.add_allocate_shared_memory_nv = usual
    return int(copied.get_int_attr("ttg.shared") or 0)


def compile_packed(packed: bytes) -> Binary:
    import triton

    expected, variables, sys.path[:] = pickle.load(file := io.BytesIO(packed))
    os.environ.update(variables)
    try:
        source, target, options = pickle.load(file)
        is_same = source.hash() == expected
    except Exception as error:
        raise NotPortable(f"{type(error).__name__}: {error}") from None
    if not is_same:
        raise NotPortable("it depends on a value that differs from process to process")
    with tempfile.TemporaryDirectory(prefix="isotune-") as folder:
        os.environ.update(TRITON_CACHE_DIR=folder, TRITON_STORE_BINARY_ONLY="1")
        compiled = triton.compile(source, target, options)
        kept = (e for e in compiled.metadata_group.items() if e[0].endswith((".json", ".cubin")))
        files = {name: Path(path).read_bytes() for name, path in kept}
    return Binary(files, compiled.hash, _metrics(compiled))


def _metrics(compiled: Any) -> dict[str, float]:
    from triton import knobs

    with tempfile.NamedTemporaryFile(suffix=".cubin", buffering=0) as file:
        file.write(compiled.kernel)
        printed = subprocess.check_output([knobs.nvidia.cuobjdump.path, "-res-usage", file.name])
    used = {name: int(n) for name, n in re.findall(rb"(REG|STACK|LOCAL):([0-9]+)", printed)[::-1]}
    return {
        "registers": used[b"REG"],
        "spill_bytes": used[b"STACK"] + used[b"LOCAL"],
        "shared_memory_bytes": compiled.metadata.shared,
    }


# What a kernel has gathered in one process, or needs only for a launch.
_NOT_PACKED = (
    *("_hash_lock", "__globals__", "device_caches", "compile", "run"),
    *("pre_run_hooks", "launch_metadata", "kernel"),
)
_DEEPEST_MODULE = 4


class _ModulePart(NamedTuple):
    name: str
    attributes: dict[str, Any]


class _ByValue(pickle.Pickler):
    """Functions and modules go with those of their names that are used, unless they are
    Triton's or Python's own."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._written: dict[int, set[str]] = {}
        self.named: list[str] = []
        """What each global and cell that it has met holds."""

    def reducer_override(self, value: Any) -> Any:
        from triton.runtime.jit import JITCallable

        if isinstance(value, _ModulePart):
            return _new_module, (value.name,), value.attributes
        if isinstance(value, ModuleType):
            return importlib.import_module, (value.__name__,)
        if isinstance(value, JITCallable) and hasattr(value, "fn"):
            if _is_everywhere(value.__module__):
                return pkgutil.resolve_name, (f"{value.__module__}:{value.__qualname__}",)
            # Triton reads the source, whose annotations have names that the bytecode lacks.
            names = {node.id for node in ast.walk(value.parse()) if isinstance(node, ast.Name)}
            self._written[id(value.fn)] = names - {*value.fn.__code__.co_varnames}
            state = {name: each for name, each in vars(value).items() if name not in _NOT_PACKED}
            state |= {"hash": None, "used_global_vals": {}}
            return _new, (type(value),), state, None, None, _fill_kernel
        if isinstance(value, FunctionType) and not _is_everywhere(value.__module__ or ""):
            return self._function(value)
        return NotImplemented

    def _function(self, function: FunctionType) -> Any:
        steps = [*instructions(function.__code__)]
        names = {each.argval for each in steps if each.opname == "LOAD_GLOBAL"}
        names |= self._written.get(id(function), set())
        attributes = {each.argval for each in steps if each.opname in ("LOAD_ATTR", "LOAD_METHOD")}
        scope = {n: _part(v, attributes) for n, v in function.__globals__.items() if n in names}
        cells = [_part(each.cell_contents, attributes) for each in function.__closure__ or ()]
        self.named += [_described(scope), *map(_described, cells)]
        kept = ("__defaults__", "__kwdefaults__", "__annotations__", "__qualname__", "__dict__")
        state = scope, cells, {name: getattr(function, name) for name in kept}
        made_of = marshal.dumps(function.__code__), function.__module__
        return _empty_function, made_of, state, None, None, _fill_function


def _described(value: Any) -> str:
    """With no address in it, where that can be helped."""
    if isinstance(value, _ModulePart):
        return _described(value.attributes)
    if isinstance(value, dict):
        return repr(sorted((repr(name), _described(each)) for name, each in value.items()))
    if isinstance(value, ModuleType):
        return value.__name__
    return getattr(value, "__qualname__", None) or repr(value)


def _new_module(name: str) -> ModuleType:
    return ModuleType(name)


def _is_everywhere(module: str) -> bool:
    return module.partition(".")[0] in ("triton", "numpy", "isotune", *sys.stdlib_module_names)


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """With those of the functions and classes within it."""
    yield from dis.get_instructions(code)
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from instructions(each)


def _part(value: Any, attributes: set[str], depth: int = _DEEPEST_MODULE) -> Any:
    if not isinstance(value, ModuleType) or _is_everywhere(value.__name__) or not depth:
        return value
    used = attributes & vars(value).keys()
    return _ModulePart(
        value.__name__, {n: _part(vars(value)[n], attributes, depth - 1) for n in used}
    )


def _new(kind: type[Any]) -> Any:
    return object.__new__(kind)


def _fill_kernel(kernel: Any, state: dict[str, Any]) -> None:
    vars(kernel).update(state, _hash_lock=threading.RLock(), __globals__=state["fn"].__globals__)


def _empty_function(code: bytes, module: str) -> FunctionType:
    loaded = marshal.loads(code)
    cells = tuple(CellType() for _ in loaded.co_freevars)
    return FunctionType(loaded, {"__name__": module}, closure=cells)


def _fill_function(function: FunctionType, state: tuple[Any, Any, Any]) -> None:
    scope, cells, attributes = state
    function.__globals__.update(scope)
    for cell, contents in zip(function.__closure__ or (), cells, strict=True):
        cell.cell_contents = contents
    for name, value in attributes.items():
        setattr(function, name, value)
