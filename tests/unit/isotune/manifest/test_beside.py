"""Programs and headers that a manifest uses where they lie."""

import json
import shutil

import pytest

from isotune.manifest.parsing import ManifestError, parse_manifests
from tests.support.kernel_manifests import kernel, output
from tests.support.runs import manifest


def parse(document, folder):
    return parse_manifests(json.dumps(document).encode(), "run.yaml", folder)[0]


@pytest.mark.parametrize(
    ("args", "wanted"),
    [
        (["./bench", "./bench"], ["@/bench", "./bench"]),
        (["env", "{x}", "./bench"], ["env", "{x}", "@/bench"]),
        (["../{{a}}/ben{x}"], ["@/../{{a}}/ben{x}"]),
        (["python3", "-u", "train.py", "log"], ["python3", "-u", "@/train.py", "log"]),
        (["sh", "own.sh", "train.py"], None),
        (["sh", "-c", "train.py"], None),
        (["rm", "train.py"], None),
        (["env", "-C", "/project", "./bench"], None),
        (["docker", "run", "image", "python3", "train.py"], None),
        (["bench"], None),
        (["./absent"], None),
        (["./own.sh", "./bench"], None),
        (["cc", "-o", "./bench"], None),
        (["ls", "./"], None),
    ],
)
def test_a_commands_program(tmp_path, args, wanted):
    (folder := tmp_path / "{a}").mkdir()
    for name in ("bench", "own.sh"):
        shutil.copy("/bin/true", folder / name)
    for name in ("train.py", "log"):
        (folder / name).touch()
    space = {"parameters": [{"name": "x", "values": ["ch"]}]}
    document = manifest(workload={"command": {"args": args}}, space=space, files={"own.sh": ""})
    found = parse(document, folder)
    assert found.run.spec.workload.chosen.args == args
    assert found.local_spec.workload.chosen.args == [
        each.replace("@", f"{tmp_path}/{{{{a}}}}") for each in wanted or args
    ]
    assert len(found.only_here) == bool(wanted)


def test_a_compiled_file_among_the_runs_files_gets_the_remedy(tmp_path):
    shutil.copy("/bin/true", tmp_path / "bench")
    document = manifest(workload={"command": {"args": ["./bench"]}}, filesFrom=[{"path": "bench"}])
    with pytest.raises(ManifestError, match=r"filesFrom\[0\].*is compiled.*leave it out"):
        parse(document, tmp_path)


@pytest.mark.parametrize("name", ["./k/x.c", "././k//x.c", "k/../k/x.c"])
def test_a_kernels_file_has_one_spelling_and_finds_its_headers(tmp_path, name):
    for path, text in {"k/x.c": '#include "../src/x.h"', "src/x.h": ""}.items():
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).write_text(text)
    document = kernel("", output(), file=name)
    del document["spec"]["files"]
    found = parse(document, tmp_path)
    assert [*found.files] == [found.run.spec.workload.chosen.file] == ["k/x.c"]
    assert found.local_spec.workload.chosen.compiler_options == [f"-I{tmp_path}/k"]
    assert "includes ../src/x.h from this machine" in found.only_here[0]

    document["spec"]["filesFrom"] = [{"path": "src/*.h"}]
    whole = parse(document, tmp_path)
    assert (whole.local_spec, whole.only_here) == (whole.run.spec, [])


def test_angle_brackets_reach_only_the_folders_that_options_name(tmp_path):
    (tmp_path / "include").mkdir()
    for name in ("random", "include/x.h"):
        (tmp_path / name).touch()
    document = kernel("#include <random>\n#include <x.h>", output(), compilerOptions=["-Iinclude"])
    options = parse(document, tmp_path).local_spec.workload.chosen.compiler_options
    assert options == ["-Iinclude", f"-I{tmp_path}/include"]
