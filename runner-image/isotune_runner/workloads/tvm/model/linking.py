"""Joins the programs of a model's subgraphs into one, whose launches follow the graph."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from isotune_runner.build.program import Launch, Program
from isotune_runner.workloads.tvm.model.graph import Graph


def link(graph: Graph, parameters: Sequence[Sequence[str]], parts: Sequence[Program]) -> Program:
    """A scratch buffer is used again once its last reader has run, while it is still in a cache."""
    last = {buffer: at for at, call in enumerate(graph.calls) for buffer in call.buffers}
    outputs = {each.name for each in graph.outputs.values()}
    scratch: dict[str, int] = {}
    free: dict[int, list[str]] = defaultdict(list)
    held: dict[str, str] = {}

    def take(size: int) -> str:
        if not free[size]:
            scratch[name := f"scratch{len(scratch)}"] = size
            return name
        return free[size].pop()

    launches: list[Launch] = []
    for at, call in enumerate(graph.calls):
        part = parts[call.subgraph]
        for buffer in call.buffers:
            if buffer in graph.sizes and buffer not in outputs and buffer not in held:
                held[buffer] = take(graph.sizes[buffer])
        own = {name: take(size) for name, size in part.scratch.items()}
        given = (held.get(each, each) for each in call.buffers)
        names = own | dict(zip(parameters[call.subgraph], given, strict=True))
        launches += [
            replace(e, arguments=tuple(names[n] for n in e.arguments)) for e in part.launches
        ]
        ended = [held[e] for e in dict.fromkeys(call.buffers) if e in held and last[e] == at]
        for name in (*own.values(), *ended):
            free[scratch[name]].append(name)
    return Program(parts[0].binary, tuple(launches), scratch, parts[0].options)
