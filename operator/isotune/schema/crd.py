"""The CustomResourceDefinition, generated from the models."""

import functools
from typing import Any

import yaml

from isotune.schema.descriptions import Described
from isotune.schema.names import GROUP, KIND, PLURAL, VERSION
from isotune.schema.run import TuningRun

Schema = dict[str, Any]

_COLUMNS = (
    ("Phase", "string", ".status.phase"),
    ("Trials", "integer", ".status.trials.total"),
    ("Best", "string", ".status.best.display"),
    ("Speedup", "number", ".status.best.speedup"),
    ("Isolation", "string", '.status.conditions[?(@.type=="Isolated")].reason'),
    ("Age", "date", ".metadata.creationTimestamp"),
)
_NO_PLACE_IN_A_CRD = ("title", "propertyNames", "$defs")


@functools.cache
def schema() -> Schema:
    """The resource's schema, in the structural form that the API server takes."""
    source = TuningRun.model_json_schema(schema_generator=Described)
    parts = source["properties"]
    status = _structural(parts["status"], source["$defs"], defaults=False)
    status["properties"]["conditions"] |= {
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    }
    # kstatus takes an object with no status for ready, and one that lags its spec for in progress.
    status["default"] = {"observedGeneration": 0}
    return {
        "type": "object",
        "description": source["description"],
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": _structural(parts["spec"], source["$defs"], defaults=True),
            "status": status,
        },
    }


def definition() -> str:
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": name, "type": kind, "jsonPath": path} for name, kind, path in _COLUMNS
        ],
        "schema": {"openAPIV3Schema": schema()},
    }
    names = {"kind": KIND, "plural": PLURAL, "singular": KIND.lower(), "shortNames": ["trun"]}
    document = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{PLURAL}.{GROUP}"},
        "spec": {"group": GROUP, "names": names, "scope": "Namespaced", "versions": [version]},
    }
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=100)
    return f"# Generated from isotune.schema by `make generate`.\n{text}"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _structural(source: Schema, models: Schema, *, defaults: bool) -> Schema:
    node = _inlined(source, models)
    for key in _NO_PLACE_IN_A_CRD:
        node.pop(key, None)
    if "description" in node:
        node["description"] = " ".join(node["description"].split())
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "exclusiveMinimum" in node:
        node |= {"minimum": node["exclusiveMinimum"], "exclusiveMinimum": True}
    if node.get("maximum") == 2**63 - 1:
        # The server compares limits as floats, and its own integers end here anyway.
        del node["maximum"]

    default = node.pop("default", None)
    if defaults and "properties" in node and default is not None:
        node["default"] = {}
    elif defaults and default not in (None, [], {}):
        node["default"] = default

    values = node.pop("additionalProperties", False)
    if values and _inlined(values, models):
        node["additionalProperties"] = _structural(values, models, defaults=defaults)
    elif values:
        node["x-kubernetes-preserve-unknown-fields"] = True
    if "items" in node:
        node["items"] = _structural(node["items"], models, defaults=defaults)
    if "properties" in node:
        node["properties"] = {
            name: _structural(each, models, defaults=defaults)
            for name, each in node["properties"].items()
        }
    return node


def _inlined(source: Schema, models: Schema) -> Schema:
    """A copy with no reference and no union at its top."""
    node = dict(source)
    if reference := node.pop("$ref", None):
        return _inlined(models[reference.rpartition("/")[2]] | node, models)
    choices = [each for each in node.pop("anyOf", ()) if each != {"type": "null"}]
    if len(choices) == 1:
        return _inlined(choices[0] | node, models)
    if [each.get("type") for each in choices] == ["integer", "string"]:
        return node | {"x-kubernetes-int-or-string": True}
    if {each.get("type") for each in choices} >= {"number", "string"}:
        return node | {"x-kubernetes-preserve-unknown-fields": True}
    if {each.get("type") for each in choices} == {"integer", "number"}:
        return node | {"type": "number"}
    if choices:
        raise TypeError(f"a CRD can't hold the union {choices}")
    return node
