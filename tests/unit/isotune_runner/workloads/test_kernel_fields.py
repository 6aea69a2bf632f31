import re

import pytest
import yaml

from isotune.manifest.parsing import ManifestError, parse_manifests
from isotune_runner.check.problem_cache import ProblemCache
from isotune_runner.errors import WorkloadError
from isotune_runner.workloads.kernel import by_value
from isotune_runner.workloads.kernel.configuration import Configuration
from tests.support.kernel_manifests import array, kernel, output, scalar

GPU = {"language": "cuda", "grid": [1], "block": [1]}
STRUCT = {"name": "given", "struct": ["out"]}


def described(**fields):
    return {"name": "described", "tensorMap": {"of": "out", "box": [4]} | fields}


def parse(folder, document):
    return parse_manifests(yaml.safe_dump(document).encode(), "run.yaml", folder)[0]


@pytest.mark.parametrize(
    ("field", "arguments", "fields"),
    [
        ("arguments[0]", [array("xs", value=1)], {}),
        ("arguments[0].name", [array("np")], {}),
        ("arguments[0].name", [array("SIZE")], {"values": {"SIZE": [1]}}),
        ("arguments[1].name", [array("xs"), array("xs")], {}),
        ("arguments[0].role", [scalar("n1", 1, role="output")], {}),
        ("arguments[0].fill", [scalar("n1", 1, fill="ones")], {}),
        ("arguments[0].expect", [array("xs", expect="1")], {}),
        ("arguments[0].expect", [output(expect="2 *")], {}),
        ("arguments[0].symbol", [array("xs", symbol="xs")], {}),
        ("arguments[0].symbol", [output(symbol="out")], GPU),
        ("arguments[0].shape[1]", [array("xs", [4, 0])], {}),
        ("arguments[0].shape[0]", [array("xs", ["SIZE"])], {}),
        ("arguments[0].value", [scalar("n1", "1 +")], {}),
        ("check", [output()], {"check": "right = True"}),
        ("grid", [output()], {"grid": [1]}),
        ("block", [output()], {"language": "opencl", "grid": [1]}),
        ("name", [output()], {"name": "f<{TILE}>"}),
        ("compilerOptions[0]", [output()], {"compilerOptions": ["-DA={"]}),
        ("baseline.grid", [output()], GPU | {"baseline": {"name": "g"}}),
        ("then[0].arguments", [output()], {"then": [{"name": "g", "arguments": ["xs"]}]}),
        ("arguments[0].dtype", [{"name": "xs", "shape": [4]}], {}),
        ("arguments[0].shape[0]", [array("xs", ["SM_COUNT"])], {}),
        ("cluster", [output()], GPU | {"language": "opencl", "cluster": [2]}),
        ("cooperative", [output()], {"cooperative": True}),
        ("cluster[0]", [output()], GPU | {"cluster": ["WIDE"]}),
        ("arguments[1].struct", [output(), STRUCT], {}),
        ("arguments[0].struct", [STRUCT], GPU),
        ("arguments[1].struct", [output(), STRUCT | {"struct": ["given"]}], GPU),
        ("arguments[1].dtype", [output(), STRUCT | {"dtype": "int8"}], GPU),
        ("arguments[1].value", [output(), STRUCT | {"value": 0}], GPU),
        ("arguments[1].align", [output(), STRUCT | {"align": 12}], GPU),
        ("arguments[0].align", [output(align=16)], GPU),
        ("arguments[1].tensorMap.of", [output(), described(of="xs")], GPU),
        ("arguments[1].tensorMap.box", [output(), described(box=[4, 4])], GPU),
        ("arguments[1].tensorMap.box[0]", [output(), described(box=["TILE"])], GPU),
        ("arguments[1].tensorMap.strides", [output(), described(strides=[4])], GPU),
        (
            "arguments[1].tensorMap.outOfBounds",
            [output(dtype="int32"), described(outOfBounds="nan")],
            GPU,
        ),
    ],
)
def test_a_mistake_names_its_field(tmp_path, field, arguments, fields):
    with pytest.raises(ManifestError, match=re.escape(f": spec.workload.kernel.{field}: ")):
        parse(tmp_path, kernel("", *arguments, **fields))


@pytest.mark.parametrize(("dtype", "value"), [("int32", 2**31), ("uint8", -1), ("float16", 1e6)])
def test_a_scalar_never_wraps_or_overflows(tmp_path, dtype, value):
    spec = parse(tmp_path, kernel("", scalar("count", value, dtype))).run.spec.workload.kernel
    with pytest.raises(WorkloadError, match=rf"arguments\[0\].value: .* does not fit {dtype}"):
        Configuration(spec, {}, {}).scalars()


def test_only_a_cuda_kernel_has_the_devices_numbers_in_constraints(tmp_path):
    cuda, c = kernel("", output(), **GPU), kernel("", output())
    for document in (cuda, c):
        document["spec"]["space"]["constraints"] = ["SM_COUNT > 1"]
    assert parse(tmp_path, cuda).space.depends_on_device
    with pytest.raises(ManifestError, match=r"constraints\[0\]: only a CUDA kernel is given"):
        parse(tmp_path, c)


def test_a_struct_is_aligned_as_its_most_demanding_member(tmp_path):
    pair = {"name": "pair", "struct": ["one", "one"], "align": 8}
    outer = {"name": "outer", "struct": ["flag", "pair", "flag", "described", "one"]}
    members = [output(), scalar("one", 1, "float32"), scalar("flag", 1, "bool"), described()]
    spec = parse(tmp_path, kernel("", *members, pair, outer, **GPU)).run.spec.workload.kernel
    laid_out = by_value.structs(Configuration(spec, {}, {}))["outer"]
    assert [offset for _, offset in laid_out.members] == [0, 8, 16, 64, 192]
    assert laid_out.size == 256


def test_problem_files_beyond_the_limit_go_unless_in_use(tmp_path):
    files = ProblemCache(tmp_path, most_bytes=20)

    def make(file):
        file.path.write_bytes(bytes(10))
        file.made = True

    with files.using("held") as held:
        make(held)
        for identity in "abc":
            with files.using(identity) as latest:
                make(latest)
        assert set(tmp_path.iterdir()) == {held.path, latest.path}
    with files.using("a") as again:
        assert not again.made
