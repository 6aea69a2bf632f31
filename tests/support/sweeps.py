"""Small sweeps to replay, and runs over them in a real ledger."""

import itertools
import math

from isotune.ledger import claims, problems, runs, trials
from isotune.protocol.messages import ClaimRequest, Definition, Report
from isotune.schema.spec import Spec
from tests.support.runs import UID, Scene, manifest, result

SIZES = (1, 4, 16, 64, 256, 1024)
TILES = (8, 16, 32, 64, 128)


def seconds(size, tile, depth):
    """The best tile grows with the size. The deepest pipeline has no room for large tiles."""
    if depth == 4 and tile >= 64:
        return None
    wanted = min(max(math.sqrt(size) * 4, 8), 128)
    return 1e-6 * (size + 10) * (1 + math.log2(tile / wanted) ** 2 / 4 + (depth - 3) ** 2 / 10)


def sweep(sizes=SIZES, time=seconds):
    rows = itertools.product(sizes, TILES, (1, 2, 3, 4))
    lines = [f"{','.join(map(str, row))},{time(*row) or ''}" for row in rows]
    return "\n".join(["size,tile,depth,time", *lines]) + "\n"


def replay(text=None, files=None, problems=None, **spec):
    return manifest(
        "sweep",
        workload={"replay": {"file": "sweep.csv"}},
        files={"sweep.csv": text or sweep()} | (files or {}),
        problems={"dimensions": [{"name": "size"}]} | (problems or {}),
        **spec,
    )


def definition(document):
    spec = Spec.model_validate(document["spec"])
    return Definition.of(spec, spec.files, "cpu")


class TableScene(Scene):
    """A command with the parameter `x`, whose default is 0, on problems with the dimension `n`."""

    def __init__(self, place, count=2, budget=100, problems=None, finalists=0, search=None, **spec):
        self.spec = {
            "workload": {"command": {"args": ["true"]}},
            "space": {"parameters": [{"name": "x", "min": 0, "max": 99}]},
            "problems": {"dimensions": [{"name": "n", "values": [*range(count)]}]}
            | (problems or {}),
            "measurement": {"finalists": finalists},
        } | spec
        super().__init__(place, budget, search=search, **self.spec)
        self.spaces = self.ledger.do(runs.definition, UID).problem_spaces()
        self.who = self.join("a")

    def time(self, n, x, value, **more):
        candidate = self.spaces.candidate(n, {"x": x}).model_copy(update={"default": x == 0})
        request = ClaimRequest(offers=[candidate], window=1, cursor=0)
        self.ledger.do(claims.claim, self.who, request)
        report = Report(key=candidate.key, result=result(value, **more))
        self.ledger.do(trials.report, self.who, report)

    def hold_finals(self, values, tied=(), who=None):
        """Of the next problem. `values` and `tied` go by `x`. Returns the lineup's."""
        lineup = self.claim(who or self.who).lineup
        keys = {each.parameters["x"]: each.key for each in lineup.candidates}
        results = {key: values[x] for x, key in keys.items()}
        self.report_finals(who or self.who, lineup, [keys[x] for x in tied], **results)
        return [*keys]

    def rows(self):
        rows = self.ledger.do(problems.table, UID).rows
        return [row.parameters and (row.parameters["x"], row.value, row.baseline) for row in rows]
