"""GPU kernel tuning and measurement, on Kubernetes or on one machine."""

# Every process of isotune imports this file, so it imports nothing, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from isotune.schema.status import Status
    from isotune.sdk.api import Run, get, run, submit, tune
    from isotune.sdk.errors import Error, InputError, RunFailed, WaitTimeout

    __version__: str
else:

    def __getattr__(name):
        if name == "__version__":
            from importlib.metadata import version

            return version("isotune")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from isotune.sdk import api, errors

        return getattr(errors, name, None) or getattr(api, name)

    def __dir__():
        return [*__all__, "__version__"]


__all__ = [
    "Error",
    "InputError",
    "Run",
    "RunFailed",
    "Status",
    "WaitTimeout",
    "get",
    "run",
    "submit",
    "tune",
]
