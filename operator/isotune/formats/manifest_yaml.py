"""Writes YAML that means the same to kubectl as to PyYAML."""

import re
from typing import Any

import yaml

# kubectl takes y and n for booleans, and 1e-4 and 0o7 for numbers. PyYAML would leave them bare.
_NOT_TEXT_TO_KUBECTL = re.compile(r"[yYnN]$|[-+]?[.0-9]")


class _KubectlDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: _KubectlDumper, text: str) -> yaml.Node:
    style = "|" if "\n" in text else '"' if _NOT_TEXT_TO_KUBECTL.match(text) else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _list(dumper: _KubectlDumper, items: list[Any]) -> yaml.Node:
    one_line = not any(isinstance(item, dict) or " " in str(item) for item in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=one_line)


_KubectlDumper.add_representer(str, _text)
_KubectlDumper.add_representer(list, _list)


def manifest_yaml(manifest: dict[str, Any]) -> str:
    return yaml.dump(manifest, Dumper=_KubectlDumper, sort_keys=False, width=100)
