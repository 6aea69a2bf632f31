"""A run's problems: from its manifest, a file of traffic or a recording, and the table in use."""

import json

import pytest
import yaml

from isotune.manifest.parsing import ManifestError, parse_manifests
from tests.support import sweeps
from tests.support.runs import manifest

TOKENS = {"name": "tokens", "values": [1, 64]}
CLEAN = "tokens,dtype,weight\n1,fp8,5\n64,fp8,1\n1024,bf16,0.5\n"


def parsed(folder, problems, files=None, **spec):
    for name, content in (files or {}).items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    parts = {
        "workload": {"command": {"args": ["echo", "{tokens}", "{tile}"]}},
        "space": {
            "parameters": [{"name": "tile", "values": [16, 32]}, {"name": "warps", "values": [4]}]
        },
    }
    text = yaml.safe_dump(manifest(problems=problems, **parts | spec))
    return parse_manifests(text.encode(), "run.yaml", folder)[0]


def listed(found):
    return [(*each.values.values(), each.weight) for each in found.problems.problems]


def test_the_problems_are_the_product_with_20_trials_each(tmp_path):
    found = parsed(tmp_path, {"dimensions": [TOKENS, {"name": "scale", "values": [0.5, 2]}]})
    assert repr(listed(found)) == "[(1, 0.5, 1.0), (1, 2.0, 1.0), (64, 0.5, 1.0), (64, 2.0, 1.0)]"
    assert found.run.spec.budget(found.problem_count) == 80


@pytest.mark.parametrize("declared", [[], [{"name": "tokens"}, {"name": "dtype"}]])
@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "Traffic in March, by size\n" + CLEAN,
        "Traffic,,\n,,\n" + CLEAN,
        "# made by a script\n" + CLEAN.rstrip(),
        CLEAN.replace(",", " , ").replace("weight", "Weight"),
        CLEAN.replace("\n", ",\n"),
        ',tokens,dtype,weight\n0,1.0,"fp8",5\n1,64.0,fp8,1\n2,1.024e3,bf16,.5\n',
        CLEAN.replace(",5", ",2") + "tokens,dtype,weight\n1,fp8,3\n",
    ],
)
def test_a_traffic_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved, declared):
    found = parsed(tmp_path, {"file": "t.csv", "dimensions": declared}, {"t.csv": saved})
    assert repr(listed(found)) == "[(1, 'fp8', 5.0), (64, 'fp8', 1.0), (1024, 'bf16', 0.5)]"


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        ("", "no line names"),
        ("1,5\n64,1\n", "no line names"),
        ("tokens,weight\n", "a heading but no rows"),
        ("tokens,count\n1,5\n", "the column 'count' is no dimension"),
        ("tokens;weight\n1;0,5\n", "line 2: '0,5' is no plain number"),
        ('tokens\n"1,024"\n', "'1,024' is no plain number"),
        ("tokens,weight\n1,5\n2,5\nTotal,10\n", "line 4: tokens is 'Total'"),
        ("tokens,weight\n1,5\n64", "line 3 has 1 values"),
        ("tokens,weight\n1,\n", "line 2: the weight is missing"),
        ("tokens,weight\n1,-1\n", "line 2: the weight is -1"),
        ("tokens,weight\n1,0\n", "every weight is 0"),
        ("tokens,weight\n,1\n", "line 2 has no tokens"),
        ("tokens,tokens\n1,1\n", "names the column tokens twice"),
        ("tokens\n" + "\n".join(map(str, range(2001))), "2,001 problems, and a run may have 2,000"),
    ],
)
def test_any_other_gets_its_cause(tmp_path, saved, words):
    with pytest.raises(ManifestError, match=f"problems.file: .*{words}"):
        parsed(tmp_path, {"file": "t.csv", "dimensions": [{"name": "tokens"}]}, {"t.csv": saved})


HUGE = [{"name": f"d{n}", "values": [*range(100)]} for n in range(8)]
TVM = {"tvm": {"operator": "matmul", "shapes": [["tokens", 8], [8, "tokens - 1"]]}}


@pytest.mark.parametrize(
    ("problems", "spec", "words"),
    [
        ({}, {}, "problems.dimensions: is missing"),
        ({"dimensions": HUGE}, {}, "problems.dimensions: makes 10,000,000,000,000,000 problems"),
        ({"dimensions": [{"name": "tokens"}]}, {}, r"dimensions.0..values: is missing"),
        ({"dimensions": [TOKENS], "file": "t.csv"}, {}, "the problems come from file"),
        ({"dimensions": [{"name": "tokens", "values": [1, "a"]}]}, {}, "mixes numbers with text"),
        ({"dimensions": [TOKENS, TOKENS | {"name": "tile"}]}, {}, "tile is in spec.space too"),
        ({"dimensions": [TOKENS | {"name": "size"}]}, {}, "{tokens} is not a parameter"),
        ({"dimensions": [TOKENS]}, {"search": {"maxTrials": 1}}, "each of the 2 problems needs"),
        ({"dimensions": [TOKENS]}, {"search": {"target": 1.0}}, "search.target: no one value"),
        ({"file": "absent.csv"}, {}, "problems.file: absent.csv is not in"),
        ({"dimensions": [TOKENS]}, {"workload": TVM, "space": {}}, "tokens - 1 is 0 for"),
    ],
)
def test_a_mistake_names_its_field(tmp_path, problems, spec, words):
    with pytest.raises(ManifestError, match=words):
        parsed(tmp_path, problems, **spec)


def test_constraints_may_leave_some_problems_nothing_but_not_all(tmp_path):
    def space(constraint):
        return {"parameters": [{"name": "tile", "values": [16, 32]}], "constraints": [constraint]}

    assert (
        parsed(tmp_path, {"dimensions": [TOKENS]}, space=space("tile <= tokens")).space.size()[0]
        == 2
    )
    with pytest.raises(ManifestError, match=r"constraints.0."):
        parsed(tmp_path, {"dimensions": [TOKENS]}, space=space("4 * tile <= tokens - 1"))
    with pytest.raises(ManifestError, match="token is no parameter; did you mean tokens"):
        parsed(tmp_path, {"file": "t.csv"}, {"t.csv": CLEAN}, space=space("tile <= token"))


def in_use(folder, table):
    problems = {"dimensions": [{"name": "tokens", "values": [1, 10, 12, 64]}], "current": "c.json"}
    found = parsed(folder, problems, {"c.json": "\ufeff" + json.dumps(table)})
    return [each.current for each in found.problems.problems]


def test_vllms_table_is_read_as_vllm_reads_it(tmp_path):
    table = {"triton_version": "3.6.0", "16": {"tile": 99}, "4": {"tile": 32, "warps": 8}}
    first, *others = in_use(tmp_path, table)
    assert (first, others) == ({"tile": 32, "warps": 8}, [{"tile": 99, "warps": 4}] * 3)


def test_our_table_is_read_by_its_lookup(tmp_path):
    rows = [{"problem": {"tokens": n}, "parameters": {"tile": n}} for n in (1, 32)]
    assert [each["tile"] for each in in_use(tmp_path, {"rows": rows})] == [1, 32, 32, 32]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"1": {"SPLIT_K": 1}}, "sets SPLIT_K, which is no parameter"),
        ({"rows": [{"problem": {"M": 1}, "parameters": {"tile": 1}}]}, "has the dimension M"),
        *((each, "is no table") for each in ([], {}, {"a": 1}, {"1": 2}, {"rows": []}, None)),
    ],
)
def test_a_table_that_does_not_fit_is_refused(tmp_path, table, words):
    with pytest.raises(ManifestError, match=f"problems.current: c.json {words}"):
        in_use(tmp_path, table)


def test_a_recording_gives_its_own_problems_or_those_asked_for():
    def sizes(**problems):
        found = sweeps.definition(sweeps.replay(problems=problems, files={"t": "size\n64\n4"}))
        return [each.values["size"] for each in found.problems.problems]

    assert (sizes(), sizes(file="t")) == ([*sweeps.SIZES], [64, 4])
    assert sizes(dimensions=[{"name": "size", "values": [16]}]) == [16]
    with pytest.raises(ValueError, match="has no size of 5"):
        sizes(dimensions=[{"name": "size", "values": [5]}])
