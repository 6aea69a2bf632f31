"""Loads the functions that the manifest names, and gives each the parameters that it names."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from isotune.schema.trial import Parameters
from isotune_runner.build import user_modules
from isotune_runner.errors import WorkloadError
from isotune_runner.workloads.python.faults import describe

_BY_KEYWORD = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def find(
    field: str, reference: str, folder: Path, kind: str, is_one: Callable[[object], bool]
) -> Any:
    """What FILE.py:NAME names. `kind` says what `is_one` looks for."""
    file, _, name = reference.rpartition(":")
    try:
        module = user_modules.load(folder / file, folder)
    except BaseException as error:
        missing = isinstance(error, ModuleNotFoundError)
        advice = "; add the module to spec.files or to the runner's image" if missing else ""
        raise WorkloadError(f"{field}: {file} does not load{advice}: {describe(error)}") from None
    if not is_one(found := getattr(module, name, None)):
        fitting = {name: value for name, value in vars(module).items() if is_one(value)}
        imported = [
            name
            for name, value in fitting.items()
            if not hasattr(value, "fn") and getattr(value, "__module__", None) != module.__name__
        ]
        listed = ", ".join(name for name in fitting if name not in imported) or "none"
        raise WorkloadError(f"{field}: {file} has no {kind} {name}; it has: {listed}")
    return found


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    # The `apply` of a torch.autograd.Function seems to take any keyword, but it does not.
    if not hasattr(getattr(function, "__self__", None), "setup_context"):
        with contextlib.suppress(TypeError, ValueError):  # A built-in need not have one.
            # A module's own signature takes anything, and passes it to `forward`.
            return inspect.signature(getattr(function, "forward", function))
    return inspect.signature(lambda *_: None)


class Function:
    def __init__(self, field: str, reference: str, folder: Path) -> None:
        self.field, self._name = f"spec.workload.python.{field}", reference.rpartition(":")[2]
        self.call: Callable[..., Any] = find(self.field, reference, folder, "function", callable)
        self._signature = _signature(self.call)

    def given(self, parameters: Parameters) -> Callable[..., Any]:
        """What then takes only the inputs."""
        return functools.partial(self.call, **self.named(parameters))

    def deciding(self, parameters: Parameters) -> Parameters:
        """Those that may change what it does."""
        return self.named(parameters)

    def named(self, parameters: Parameters) -> Parameters:
        taken = self._signature.parameters.values()
        if any(each.kind is inspect.Parameter.VAR_KEYWORD for each in taken):
            return parameters
        names = {each.name for each in taken if each.kind in _BY_KEYWORD}
        return {name: value for name, value in parameters.items() if name in names}

    def require_fit(self, arguments: Sequence[object], parameters: Parameters) -> None:
        named = self.named(parameters)
        try:
            self._signature.bind(*arguments, **named)
        except TypeError as error:
            raise WorkloadError(
                f"{self.field}: {self._name}{self._signature} can't take {len(arguments)} "
                f"positional argument(s) and the parameters {list(named)}: {error}; change its "
                "signature or spec.space.parameters"
            ) from None
