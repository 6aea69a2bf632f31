"""Reads YAML or JSON as kubectl does, so that a file means the same here and in a cluster.

ruamel.yaml disagrees with kubectl: as YAML 1.2 on `y`, `on` and `010`, as YAML 1.1 on `1:30` and
`0o10`, and as either on dates and on a tab between words.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import yaml

from isotune.manifest.syntax import DEEPEST, TOO_DEEP, DocumentError, Events, split
from isotune.schema import yaml_scalars
from isotune.schema.text import NotText, decoded

__all__ = ["LARGEST_MANIFEST", "Document", "DocumentError", "Location", "read_documents"]

Location = Sequence[str | int]

LARGEST_MANIFEST = 8 * 2**20
_MOST_VALUES = 100_000
_ELSEWHERE = "keep large data in files beside it, and name them in spec.filesFrom"


@dataclass(frozen=True, slots=True)
class _Node:
    value: "yaml_scalars.Plain | list[_Node] | dict[str, _Node]"
    line: int
    """Of its key, if it has one."""

    def data(self) -> Any:
        if isinstance(self.value, list):
            return [item.data() for item in self.value]
        if isinstance(self.value, dict):
            # The API server drops a field whose value is null.
            return {k: node.data() for k, node in self.value.items() if node.value is not None}
        return self.value

    def below(self) -> dict[str | int, "_Node"]:
        if isinstance(self.value, list):
            return dict(enumerate(self.value))
        return dict(self.value.items()) if isinstance(self.value, dict) else {}

    def nulls(self) -> Iterator[tuple[str | int, ...]]:
        for step, node in self.below().items():
            if node.value is None and isinstance(step, str):
                yield (step,)
            yield from ((step, *rest) for rest in node.nulls())


class Document:
    def __init__(self, root: _Node) -> None:
        self._root = root
        self.data = root.data()

    def line(self, location: Location) -> int:
        """The line of the field at `location`, or of the nearest one above it."""
        node = self._root
        for step in location:
            if (found := node.below().get(step)) is None:
                break
            node = found
        return node.line

    def dropped(self) -> list[tuple[str | int, ...]]:
        """The fields that `data` lacks because they are null."""
        return list(self._root.nulls())


def read_documents(content: bytes) -> list[Document]:
    """The items of a List, as `kubectl get` prints, are documents too."""
    if len(content) > LARGEST_MANIFEST:
        raise DocumentError(f"is larger than {LARGEST_MANIFEST >> 20} MiB; {_ELSEWHERE}")
    try:
        text = decoded(content)
    except NotText as error:
        raise DocumentError("is not UTF-8 text; save it as UTF-8", error.line) from None
    composer = _Composer()
    roots = [root for events in split(text) for root in composer.compose(events)]
    return [Document(node) for root in roots for node in _resources(root)]


def _resources(node: _Node) -> list[_Node]:
    match node.value:
        case {"kind": _Node(str(kind)), "items": _Node(list(items))} if kind.endswith("List"):
            return [resource for item in items for resource in _resources(item)]
    return [] if node.value is None else [node]


class _Composer:
    """Stops at the first limit that the file passes. An alias counts as all that it stands for."""

    def __init__(self) -> None:
        self._values = self._characters = self._depth = self._deepest = 0
        self._anchors: dict[str, tuple[_Node, int, int, int] | None] = {}

    def compose(self, events: Events) -> list[_Node]:
        self._anchors = {}
        self._spend(1, 0, 0, None)
        return [self._node(event, line, events) for event, line in events]

    def _node(self, event: yaml.Event, line: int, events: Events) -> _Node:
        assert isinstance(event, yaml.NodeEvent)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), line)
        values, characters, deepest = self._values, self._characters, self._deepest
        if event.anchor:
            self._anchors[event.anchor] = None
        self._deepest = 0
        self._spend(1, len(getattr(event, "value", "")), 1, line)
        self._depth += 1
        if isinstance(event, yaml.ScalarEvent):
            node = _Node(_scalar(event, line), line)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = _Node([self._node(*each, events) for each in _until_its_end(events)], line)
        else:
            node = _Node(self._mapping(events), line)
        self._depth -= 1
        if event.anchor:
            cost = self._values - values, self._characters - characters, self._deepest - self._depth
            self._anchors[event.anchor] = node, *cost
        self._deepest = max(deepest, self._deepest)
        return node

    def _alias(self, name: str, line: int) -> _Node:
        if name not in self._anchors:
            advice = "define it earlier in the same document, or put the text in quotes"
            raise DocumentError(f"*{name} refers to no &{name}; {advice}", line)
        if (anchor := self._anchors[name]) is None:
            raise DocumentError(f"*{name} refers to itself; remove it", line)
        self._spend(*anchor[1:], line)
        return replace(anchor[0], line=line)

    def _mapping(self, events: Events) -> dict[str, _Node]:
        fields: dict[str, _Node] = {}
        own = set()
        for event, line in _until_its_end(events):
            name = _name(self._node(event, line, events))
            node = replace(self._node(*next(events), events), line=line)
            is_unquoted = isinstance(event, yaml.ScalarEvent) and not event.style
            if name == "<<" and is_unquoted:
                merged = _merged(node)
                # By YAML's rules the mapping's own field wins, and by kubectl's the later one.
                if clash := next((each for each in merged if each in own), None):
                    raise DocumentError(
                        f"<< would replace the {clash} before it; put << first", line
                    )
                fields |= merged
                continue
            if name in own:
                raise DocumentError(f"{name} is given twice; keep one", line)
            if ":" in name and is_unquoted and node.value is None:
                raise DocumentError(f"{name} has no value; put a space after the colon", line)
            own.add(name)
            fields[name] = node
        return fields

    def _spend(self, values: int, characters: int, levels: int, line: int | None) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, self._depth + levels)
        if self._deepest > DEEPEST:
            raise DocumentError(TOO_DEEP, line)
        if self._values > _MOST_VALUES:
            advice = "use ranges in place of long lists, and fewer aliases"
            raise DocumentError(f"expands to more than {_MOST_VALUES:,} values; {advice}", line)
        if self._characters > LARGEST_MANIFEST:
            size = f"{LARGEST_MANIFEST >> 20} MiB"
            raise DocumentError(f"expands to more than {size}; use fewer aliases", line)


def _until_its_end(events: Events) -> Events:
    for event, line in events:
        if isinstance(event, yaml.CollectionEndEvent):
            return
        yield event, line


def _scalar(event: yaml.ScalarEvent, line: int) -> yaml_scalars.Plain:
    try:
        if event.tag:
            return yaml_scalars.tagged(event.tag, event.value)
        return event.value if event.style else yaml_scalars.unquoted(event.value)
    except ValueError as error:
        raise DocumentError(str(error), line) from None


def _name(key: _Node) -> str:
    if isinstance(key.value, dict):
        raise DocumentError("{{ opens no value; fill in the template, or use quotes", key.line)
    if key.value is None or isinstance(key.value, list | float):
        raise DocumentError("a field's name must be text; put it in quotes", key.line)
    return str(key.value).lower() if isinstance(key.value, bool) else str(key.value)


def _merged(node: _Node) -> dict[str, _Node]:
    merged: dict[str, _Node] = {}
    for source in node.value if isinstance(node.value, list) else [node]:
        if not isinstance(source.value, dict):
            raise DocumentError("<< must be given a mapping", node.line)
        merged = source.value | merged
    return merged
