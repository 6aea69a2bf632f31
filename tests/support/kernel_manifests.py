"""Builders of `kernel` manifests."""

from tests.support.runs import manifest

_FILES = {"c": "k.c", "opencl": "k.cl", "cuda": "k.cu"}


def array(name, shape=(64,), dtype="float32", **more):
    return {"name": name, "dtype": dtype, "shape": list(shape)} | more


def output(name="out", shape=(64,), dtype="float32", **more):
    return array(name, shape, dtype, role="output", **more)


def scalar(name, value, dtype="int32", **more):
    return {"name": name, "dtype": dtype, "value": value} | more


def kernel(source, *arguments, language="c", values=None, files=None, spec=None, **fields):
    """A manifest. `values` has the list of each parameter."""
    fields = {"file": _FILES[language], "name": "f", "arguments": list(arguments)} | fields
    spec = {"measurement": {"maxSamples": 2}} | (spec or {})
    spec["measurement"] = {"prune": False} | spec["measurement"]
    parameters = [{"name": name, "values": each} for name, each in (values or {}).items()]
    return manifest(
        "kernel",
        workload={"kernel": {"language": language} | fields},
        space={"parameters": parameters},
        files={fields["file"]: source} | (files or {}),
        **spec,
    )
