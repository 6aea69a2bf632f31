"""Manifests that use what newer GPUs and kernels need: structs, clusters, TMA and the like."""

from pathlib import Path

import yaml

from tests.support.kernel_manifests import array, kernel, output, scalar
from tests.support.runs import REPOSITORY

SOURCE = Path(__file__).with_name("features.cu").read_text()
HIDDEN = {"pass": False}


def _case(name, *arguments, grid=(1,), block=(1,), spec=None, **fields):
    spec = {"measurement": {"maxSamples": 2, "finalists": 0}} | (spec or {})
    launch = {"name": name, "grid": [*grid], "block": [*block]}
    return kernel(SOURCE, *arguments, language="cuda", spec=spec, **launch | fields)


def struct(members=("offset", "out", "input", "factor")):
    """It has padding after three of its members, and one that is a struct."""
    return _case(
        "scale_by_struct",
        {"name": "input", "struct": ["xs", "count"]} | HIDDEN,
        {"name": "given", "struct": [*members]},
        output(expect="factor * xs + offset", **HIDDEN),
        array("xs", **HIDDEN),
        scalar("offset", -3, "int8", **HIDDEN),
        scalar("count", 64, "uint16", **HIDDEN),
        scalar("factor", 2.5, "float64", **HIDDEN),
        block=[64],
    )


def cluster(wide=(2,), grid=(8, 4)):
    ranks = f"np.arange({grid[1]})[:, None] % 2 * WIDE + np.arange({grid[0]}) % WIDE"
    out = output(shape=grid[::-1], dtype="uint32", expect=ranks)
    return _case("cluster_ranks", out, grid=grid, cluster=["WIDE", 2], values={"WIDE": [*wide]})


def cooperative(each=(1,)):
    """So many blocks for each multiprocessor."""
    blocks = "EACH * SM_COUNT"
    return _case(
        "rotate_grid",
        output(shape=[blocks], dtype="int32", expect=f"np.roll(np.arange({blocks}), -1)"),
        array("between", [blocks], "int32", role="scratch"),
        grid=[blocks],
        block=[256],
        cooperative=True,
        values={"EACH": [*each]},
    )


def tensor_map(**changes):
    """The box reaches beyond two edges of a view that has gaps between its rows."""
    view = {"of": "xs", "box": [4, 8], "shape": [5, 10], "strides": [16], "l2Promotion": 128}
    return _case(
        "copy_box",
        output(shape=[4, 8], expect="np.pad(xs[2:5, 4:10], [(0, 1), (0, 2)])"),
        {"name": "described", "tensorMap": view | changes},
        array("xs", [6, 16], **HIDDEN),
    )


def hopper_example(size=256, **values):
    folder = REPOSITORY / "examples" / "hopper"
    document = yaml.safe_load((folder / "matmul.yaml").read_text())
    spec, values = document["spec"], {"SIZE": [size]} | values
    spec["files"] = {"matmul.cu": (folder / "matmul.cu").read_text()}
    spec["space"]["parameters"] = [
        {"name": each["name"], "values": values[each["name"]]} if each["name"] in values else each
        for each in spec["space"]["parameters"]
    ]
    spec["measurement"] = {"maxSamples": 2, "finalists": 0, "prune": False}
    return document
