"""Keeps a GPU runner on nodes with whole GPUs of the run's model, within its own affinity."""

import hashlib
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from isotune.controller.api_server import Object
from isotune.controller.nodes import NVIDIA_PRODUCT, PRODUCT_LABELS, SIGNS_OF_SHARING, Node
from isotune.schema.products import same_product
from isotune.schema.status import DeviceUse

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_LONGEST_LABEL = 63

# Both operators match a node without the label, as all are where feature discovery is off.
_WHOLE = [
    {"key": sign.key, "operator": "NotIn", "values": list(sign.values)}
    if sign.values
    else {"key": sign.key, "operator": "DoesNotExist"}
    for sign in SIGNS_OF_SHARING
]


@dataclass(frozen=True)
class Pin:
    """The nodes that may have the run's model: those that meet every rule of any one choice."""

    choices: Sequence[Sequence[Object]] = ((),)
    by_label: bool = False
    """Whether each of them has a label that names `device.model`."""
    claim: Object | None = None
    """With Dynamic Resource Allocation, the template of the claim that selects the model."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.choices).encode()).hexdigest()[:16]


def pin(wanted: str | None, used: Sequence[DeviceUse], nodes: Sequence[Node]) -> Pin:
    """To `device.model`, or else to the model on which the run has been timed so far."""
    model = wanted or (used[0].model if used else None)
    if model is None:
        return Pin()
    hosts = [node for node in nodes if node.name in {each.node for each in used}]
    # A selector compares exactly, so the spellings come from the nodes. GKE's differ from the
    # driver's altogether, and are known only from a node on which the run has been.
    known = {label for node in hosts for label in node.products.items()}
    known |= {(k, v) for node in nodes for k, v in node.products.items() if same_product(v, model)}
    unlabelled = [_absent(key) for key in PRODUCT_LABELS]
    if known:
        values = {key: sorted(v for k, v in known if k == key) for key in PRODUCT_LABELS}
        choices = [[_among(key, each)] for key, each in values.items() if each]
        if all(node.products for node in hosts):
            return Pin(choices, by_label=bool(wanted))
        return Pin([*choices, unlabelled])
    # Such a node may yet be added. On one without a label, the runner checks for itself.
    spellings = _spellings(model)
    keys = PRODUCT_LABELS if wanted else (NVIDIA_PRODUCT,)
    guesses = [[_among(key, spellings)] for key in keys if spellings]
    return Pin([*guesses, [_absent(key) for key in keys]])


def for_kueue(model: Pin, nodes: Sequence[Node]) -> Pin:
    """Kueue judges a flavor by the rules on that flavor's own labels, and admits a Job to any
    flavor of which one choice says nothing. So each choice here speaks of every product label."""
    choices = [list(each) for each in model.choices]
    for key in PRODUCT_LABELS if any(choices) else ():
        choices = [new for choice in choices for new in _speaking_of(key, choice, nodes)]
    return Pin(choices, model.by_label)


def _speaking_of(key: str, choice: list[Object], nodes: Sequence[Node]) -> list[list[Object]]:
    if any(rule["key"] == key for rule in choice):
        return [choice]
    meeting = (
        n for n in nodes if all(n.labels.get(r["key"]) in r.get("values", [None]) for r in choice)
    )
    values = sorted({node.labels[key] for node in meeting if key in node.labels})
    return [[*choice, _absent(key)], *([[*choice, _among(key, values)]] if values else [])]


def away_from(affinity: Object, nodes: Collection[str]) -> Object:
    rules = [{"key": "metadata.name", "operator": "NotIn", "values": [e]} for e in sorted(nodes)]
    return _requiring(affinity, "matchFields", [rules]) if rules else affinity


def on_whole_gpus(affinity: Object, model: Pin) -> Object:
    return _requiring(affinity, "matchExpressions", [[*_WHOLE, *each] for each in model.choices])


def _requiring(affinity: Object, kind: str, choices: Sequence[Sequence[Object]]) -> Object:
    """Terms are alternatives, so each of the user's gets our rules; one beside them would not do.

    What is malformed is passed on as it is, for the API server to refuse.
    """
    node = affinity.get("nodeAffinity")
    node = {} if node is None else node
    if not isinstance(node, dict):
        return affinity
    required = node.get(_REQUIRED)
    if required is None:
        required, terms = {}, [{kind: [*each]} for each in choices]
    elif isinstance(required, dict) and isinstance(required.get("nodeSelectorTerms"), list):
        terms = [
            new for term in required["nodeSelectorTerms"] for new in _narrowed(term, kind, choices)
        ]
    else:
        return affinity
    return affinity | {"nodeAffinity": node | {_REQUIRED: required | {"nodeSelectorTerms": terms}}}


def _narrowed(term: Object, kind: str, choices: Sequence[Sequence[Object]]) -> list[Object]:
    # An empty term matches no node. With our rules in it, it would match most.
    if not isinstance(term, dict) or not any(term.values()):
        return [term]
    own = term.get(kind)
    if not isinstance(own, list | None):
        return [term]
    return [term | {kind: [*(own or []), *each]} for each in choices]


def _spellings(model: str) -> list[str]:
    label = "-".join(re.findall(r"[A-Za-z0-9_.]+", model))[:_LONGEST_LABEL].strip("-_.")
    return sorted({label, label.upper(), label.lower(), label.title()} - {""})


def _among(key: str, values: Sequence[str]) -> Object:
    return {"key": key, "operator": "In", "values": list(values)}


def _absent(key: str) -> Object:
    return {"key": key, "operator": "DoesNotExist"}
