"""Says why no node will do, where the scheduler would say only that none matches the affinity."""

from collections.abc import Mapping, Sequence

from isotune.controller.nodes import Node
from isotune.results.units import counted
from isotune.schema.products import same_product
from isotune.schema.reasons import Cause, Reason

_MOST_NAMED = 3


def explain(nodes: Sequence[Node], selector: Mapping[str, str], model: str | None) -> Cause | None:
    """None if some node would do, once it has room."""
    nodes = [node for node in nodes if selector.items() <= node.labels.items()]
    fitting = [node for node in nodes if not model or _may_have(node, model)]
    if nodes and all(node.sharing for node in fitting or nodes):
        shared = sorted({f"{node.name} has {node.sharing}" for node in fitting or nodes})
        rest = len(shared) - _MOST_NAMED
        more = [f"and {counted(rest, 'more node')}"] if rest > 0 else []
        return Reason.OnlySharedGpus("; ".join([*shared[:_MOST_NAMED], *more]))
    if nodes and not fitting:
        present = sorted({name for node in nodes for name in node.products.values()})
        return Reason.NoSuchModel(f"It is {model}, and the nodes have {', '.join(present)}.")
    return None


def _may_have(node: Node, model: str) -> bool:
    # Feature discovery adds this ending on a node that time-slices.
    names = [name.removesuffix("-SHARED") for name in node.products.values()]
    return not names or any(same_product(name, model) for name in names)
