import json
import re

import pytest
import yaml

from isotune.cli.files import import_file
from isotune.formats.manifest_yaml import manifest_yaml
from isotune.formats.t1.conversion import import_t1
from isotune.formats.t1.problem import T1Error
from isotune.manifest.documents import read_documents
from isotune.manifest.parsing import parse_manifests
from isotune.runs.errors import CommandError
from isotune.schema.expressions import Expression
from tests.support.recordings import public_file
from tests.support.runs import REPOSITORY

OUT = {"Name": "out", "Type": "float", "MemoryType": "Vector", "Size": 8, "AccessType": "WriteOnly"}
IN = OUT | {"Name": "xs", "AccessType": "ReadOnly"}


@pytest.fixture
def imported(tmp_path):
    (tmp_path / "k.cu").write_text("__constant__ float taps[8];\n// __constant__ float xs;\nk();")

    def convert(values="[1, 2, 4]", conditions=(), top=None, default=None, **kernel):
        parameter = {"Name": "n", "Type": "int", "Values": values, "Default": default}
        problem = {
            "ConfigurationSpace": {
                "TuningParameters": [parameter],
                "Conditions": [{"Expression": each} for each in conditions],
            },
            "KernelSpecification": {
                "Language": "CUDA",
                "KernelName": "k",
                "KernelFile": "k.cu",
                "GlobalSize": {"X": "64"},
                "LocalSize": {"X": "n"},
                "Arguments": [OUT],
            }
            | kernel,
        } | (top or {})
        result = import_t1(json.dumps(problem).encode(), tmp_path / "My File.json")
        return result.manifest["spec"], "\n".join(result.warnings)

    return convert


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("[1] + list(range(32, 64+1, 32))", [1, 32, 64]),
        ("[2**i for i in range(4) if i != 2]", [1, 2, 8]),
        ("sorted(set(a * b for a in (1, 2) for b in (2, 4)))", [2, 4, 8]),
        ("[a - b for a, b in [(3, 1), (1, 3)]][::-1]", [-2, 2]),
        ("[math.ceil(7 / 2), pow(2, 3), int(2.5), 3 if 1 < 2 < 3 else 0]", [4, 8, 2, 3]),
        ([8, 16.0], [8, 16]),
    ],
)
def test_values(imported, text, values):
    spec, warnings = imported(text)
    assert (spec["space"]["parameters"], warnings) == ([{"name": "n", "values": values}], "")


def test_a_default_may_be_quoted_as_the_values_are(imported):
    spec, warnings = imported(default="2")
    assert (spec["space"]["parameters"][0]["default"], warnings) == (2, "")


def test_a_long_progression_becomes_a_range(imported):
    (parameter,) = imported("range(2, 20001, 2)")[0]["space"]["parameters"]
    assert parameter == {"name": "n", "min": 2, "max": 20000, "step": 2}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[open('absent')]", "not evaluated"),
        ("[().__class__]", "not evaluated"),
        ("[(lambda: 1)()]", "not evaluated"),
        ("[9**9**9]", "too large"),
        ("[1] * 10**12", "steps"),
        ("range(10**30)", "steps"),
        ("[[[0] * 999] * 999] * 999", "steps"),
        ("[0 for a in range(999) for b in range(999) for c in range(999) if 0]", "steps"),
        ("['a' * 10**9]", "kinds of value"),
        ("[1 / 0]", "zero"),
        ("[float('nan')]", "finite"),
        ("[1, 2", "not a Python expression"),
        ("[]", "must list"),
        ("[[1]]", "must list"),
        ("[fast]", "put text in quotes"),
    ],
)
def test_values_that_are_refused(imported, text, said):
    with pytest.raises(T1Error, match=f"[vV]alues.*{said}"):
        imported(text)


@pytest.mark.parametrize(
    ("condition", "valid"),
    [
        ("n in [2**i for i in range(3)]", [1, 2, 4]),
        ("all(n % d != 0 for d in (2, 3))", [1, 5]),
        ("any([n == d for d in [6]]) or n not in range(2, 7)", [1, 6]),
        ("sum(n * w for w in (1, 2)) <= max([6, n])", [1, 2]),
        ("int(-n / 2) == -1", [2, 3]),
        ("(-2) ** n < 0 and math.floor(n / 2) > 0", [3, 5]),
        ("n * 2 > max(n)", [4, 5, 6]),
    ],
)
def test_conditions_keep_their_meaning(imported, condition, valid):
    (text,) = imported("range(1, 7)", [condition])[0]["space"]["constraints"]
    assert [n for n in range(1, 7) if Expression(text).evaluate({"n": n})] == valid


@pytest.mark.parametrize(
    ("kernel", "grid"),
    [
        ({}, [64]),
        ({"GlobalSizeType": "OpenCL"}, ["cdiv(64, n)"]),
        ({"Language": "OpenCL"}, ["cdiv(64, n)"]),
        ({"ProblemSize": [99], "GridDivX": ["n", "n + 1"]}, ["cdiv(99, n * (n + 1))"]),
        ({"ProblemSize": [99, 7], "GlobalSize": {}}, ["cdiv(99, n)", 7]),
    ],
)
def test_the_grid_is_in_blocks(imported, kernel, grid):
    assert imported(**kernel)[0]["workload"]["kernel"]["grid"] == grid


def test_arguments(imported):
    given = [
        IN | {"Name": "n", "Type": "float16", "Size": "max(n) * 2", "FillValue": 3},
        IN | {"Name": "taps", "MemoryType": "Symbol"},
        IN | {"Type": "int32", "AccessType": "ReadWrite", "FillType": "Random", "FillValue": 5},
        {"Type": "half", "MemoryType": "Scalar", "FillValue": 0.5},
        {"Type": "double", "MemoryType": "Local", "Size": "n + 1"},
    ]
    spec, warnings = imported(Arguments=given)
    kernel, draw = spec["workload"]["kernel"], "rng.integers(0, 5, (8,))"
    assert (kernel["sharedMemory"], warnings) == ("(n + 1) * 8", "")
    assert kernel["arguments"] == [
        {"name": "n_", "dtype": "float32", "shape": [8, 16], "fill": 3},
        {"name": "taps", "dtype": "float32", "shape": [8], "symbol": "taps", "pass": False},
        {"name": "xs", "dtype": "int32", "shape": [8], "role": "inout", "fill": draw},
        {"name": "argument3", "dtype": "float16", "value": 0.5},
    ]


def test_budget_search_and_reference(imported):
    budget = [
        {"Type": "ConfigurationFraction", "BudgetValue": 0.5},
        {"Type": "TuningDuration", "BudgetValue": 90},
    ]
    reference = {"TargetName": "out", "FillValue": 2, "ValidationThreshold": 0.1}
    top = {"Budget": budget, "Search": {"Name": "random_sample"}}
    spec, _ = imported("range(1, 99)", ["n <= 40"], top, ReferenceArguments=[reference])
    assert spec["search"] == {"strategy": "random", "maxDuration": "90s", "maxTrials": 20}
    assert spec["measurement"] == {"atol": 0.1}
    assert spec["workload"]["kernel"]["arguments"][0]["expect"] == "np.full(out.shape, 2)"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"conditions": ["n > 1"]}, r"defaults \(n=1\) break the constraint 'n > 1'"),
        ({"default": 3}, "3 is not among the values of n"),
        ({"default": [2]}, "is a list"),
        ({"values": "[1, 1.0]"}, "repeats values"),
        ({"values": "[1, 2.5]"}, "2.5 is no int"),
        ({"Arguments": [OUT, IN | {"MemType": "Constant"}]}, "xs .* is no symbol"),
        ({"Arguments": [OUT | {"Size": "1"}]}, "size of 1"),
        ({"Arguments": [OUT | {"FillType": "BinaryRaw"}]}, "BinaryRaw can't be imported"),
        ({"Arguments": [IN]}, "none is an output"),
        ({"Arguments": []}, "is empty"),
        ({"LocalSize": {"X": "m"}}, "m is no parameter"),
        ({"ProblemSize": [64], "GridDivX": ["n"]}, "GlobalSize.X: gives 64 blocks"),
        ({"KernelFile": "absent.cu"}, "absent.cu is not in"),
        ({"KernelName": "other"}, "doesn't mention other"),
        ({"Language": "OpenCL", "CompilerOptions": ["-std=c++11"]}, "OpenCL has no -std"),
        ({"top": {"Search": {"Name": "MCMC"}}}, "no MCMC"),
    ],
)
def test_each_doubt_is_one_warning(imported, change, said):
    (warning,) = imported(**change)[1].splitlines()
    assert re.search(said, warning)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"conditions": ["m > 1"]}, r"Conditions\[0\].Expression: m is no parameter"),
        ({"conditions": ["n > 9"]}, r"constraints\[0\]"),
        ({"conditions": ["all(i for i in range(n))"]}, "depends on n"),
        ({"conditions": ["int(" * 40 + "n" + ")" * 40]}, "steps"),
        ({"Language": "Vulkan"}, "Language"),
        ({"KernelName": None}, "KernelSpecification.KernelName: is required"),
        ({"Arguments": [OUT | {"Size": None}]}, r"Arguments\[0\].Size: is required"),
        ({"Arguments": [OUT | {"Size": [1]}]}, r"Arguments\[0\].Size: must be"),
        ({"Arguments": [OUT | {"Type": "quad"}]}, r"Arguments\[0\].Type"),
    ],
)
def test_refusals_name_the_field(imported, change, said):
    with pytest.raises(T1Error, match=said):
        imported(**change)


def test_headers_are_inlined_but_nothing_outside_the_folder(imported, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "private.h"
    outside.write_text("private")
    (tmp_path / "src").mkdir()
    (tmp_path / "src/link.h").symlink_to(outside)
    (tmp_path / "src/a.h").write_text('#include "a.h"\n#ifndef kernel_tuner\n#endif')
    includes = ("a.h", "link.h", outside, f"../../{outside.parent.name}/private.h")
    (tmp_path / "src/k.cu").write_text("".join(f'#include "{each}"\n' for each in includes))
    spec, _ = imported(KernelFile=".\\src\\k.cu")
    assert list(spec["files"]) == ["src/k.cu", "src/a.h"]
    assert spec["workload"]["kernel"]["compilerOptions"] == ["-Dkernel_tuner=1"]
    spec, warnings = imported(KernelFile=str(outside))
    assert "files" not in spec and "outside the T1 file's folder" in warnings


def test_the_yaml_means_the_same_to_kubectl():
    texts = ["y", "N", "on", "1e-4", "0o7", "1_0", "~", "<<", "", "a: b", " a\n\tb \n", "é😀\x85"]
    data = {"values": [*texts, True, 1e-7, 3], "files": {text: text for text in texts}}
    text = manifest_yaml(data)
    assert read_documents(text.encode())[0].data == data == yaml.safe_load(text)


@pytest.mark.parametrize(
    ("name", "size", "doubts"),
    [
        ("convolution_milo", 4362, ["d_filter is marked constant", "GlobalSize.X"]),
        (
            "dedispersion_milo",
            11130,
            [
                "tile_stride_x=1) break",
                "tile_stride_y=1) break",
                "shifts is marked constant",
                "input_samples is an array with a size of 1",
                "shifts is an array with a size of 1",
            ],
        ),
        ("gemm_milo", None, ["GEMMK's is a list", "block_size_x is no parameter", "is hotspot"]),
        ("hotspot_milo", None, ["values of max_tfactor", "temporal_tiling_factor=1) break"]),
        ("pnpoly", 4092, ["Arguments: is empty", "GlobalSize.X"]),
    ],
)
def test_the_public_files(name, size, doubts, tmp_path):
    path = public_file(f"formats/t1/{name}.json")
    result = import_t1(path.read_bytes(), path)
    assert [each for each in doubts if each not in "\n".join(result.warnings)] == []
    kernel = tmp_path / result.manifest["spec"]["workload"]["kernel"]["file"]
    kernel.parent.mkdir(exist_ok=True)
    kernel.touch()
    (manifest,) = parse_manifests(manifest_yaml(result.manifest).encode(), name, tmp_path)
    if size:
        assert manifest.space.size() == (size, True)


@pytest.fixture
def example(tmp_path):
    """Imports the example, with its text changed and both its files in this encoding."""

    def convert(right="", wrong="", encoding="utf-8", end=None):
        for path in (REPOSITORY / "examples/t1").iterdir():
            text = path.read_text().replace(right, wrong)[: end if path.suffix == ".json" else None]
            (tmp_path / path.name).write_text(text, encoding, newline="\r\n")
        import_file(str(tmp_path / "smooth.json"))

    return convert


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_give_the_same_manifest(example, capfd, encoding):
    import_file(str(REPOSITORY / "examples/t1/smooth.json"))
    expected = capfd.readouterr()
    example(encoding=encoding)
    assert capfd.readouterr() == expected


def test_a_misspelt_optional_field_is_a_warning(example, capfd):
    example('"Conditions"', '"conditions"')
    assert "conditions: unknown field; did you mean Conditions? It is" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (("KernelName", "KernalName"), ":14: KernelSpecification.KernalName: unknown field; did"),
        (('"OpenCL"', '"Metal"'), ":16: KernelSpecification.GlobalSizeType: must be"),
        (('"Default": 64', '"Default": 64, "Default": 32'), "Default is given twice"),
        (("smooth", "glättung", "latin-1"), "is not UTF-8 text"),
        (("", "", "utf-8", 400), "cut short at line 11"),
    ],
)
def test_a_damaged_file_is_refused_with_the_place(example, change, said):
    with pytest.raises(CommandError, match=re.escape(said)):
        example(*change)


@pytest.mark.parametrize("kind", ["Scalar", "Vector", "reference"])
def test_a_null_fill_value_is_not_taken_for_zero(imported, kind):
    null = {"FillType": "Constant", "FillValue": None}
    fields = {"Arguments": [OUT | null | {"MemoryType": kind}]}
    if kind == "reference":
        fields = {"ReferenceArguments": [null | {"TargetName": OUT["Name"]}]}
    with pytest.raises(T1Error, match="is null; give a number") as error:
        imported(**fields)
    assert error.value.field == f"KernelSpecification.{next(iter(fields))}[0].FillValue"


def test_a_constant_with_no_value_is_neither_filled_with_zeros_nor_expected_to_be(imported):
    bare = {"FillType": "Constant"}
    reference = bare | {"TargetName": OUT["Name"]}
    spec, warnings = imported(Arguments=[OUT | bare], ReferenceArguments=[reference])
    [argument] = spec["workload"]["kernel"]["arguments"]
    assert argument["fill"] == "random" and "expect" not in argument
    assert warnings.count("has no FillValue") == 2
