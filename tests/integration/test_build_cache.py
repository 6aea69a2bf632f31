"""The build cache, as `isotune run` uses it."""

import json

import pytest

from tests.support.kernel_manifests import array, kernel, output
from tests.support.runs import manifest
from tests.support.shell import Shell

SOURCE = """#include "factor.h"
#if STEP == 3
#error not three
#endif
void f(float *out, const float *x) {
  for (int i = 0; i < STEP; i++) for (int j = i; j < 64; j += STEP) out[j] = FACTOR * x[j];
}
"""


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    del shell.environment["ISOTUNE_BUILD_CACHE"]
    shell.environment["XDG_CACHE_HOME"] = str(tmp_path / "xdg")
    (tmp_path / "include").mkdir()
    (tmp_path / "include/factor.h").write_text("#define FACTOR 2\n")
    return shell


def doubling(shell, source=SOURCE, values=None, options=(), **more):
    arguments = output(expect="2 * x"), array("x")
    options = [f"-I{shell.folder}/include", *options]
    values = values or {"STEP": [1, 2, 3]}
    return kernel(source, *arguments, values=values, compilerOptions=options, **more)


def tune(shell, document, *flags, code=0):
    shell("run", shell.write(document), "--fresh", *flags, code=code)
    printed, _ = shell("trials", document["metadata"]["name"], "-o", "jsonl")
    return [json.loads(line) for line in printed.splitlines()]


def compiled(trials):
    return sum("buildSeconds" in each for each in trials)


def test_a_second_tune_starts_no_compiler_unless_it_is_told_to(shell):
    log = shell.folder / "compiles"
    (cc := shell.folder / "cc").write_text(
        f'#!/bin/sh\ncase "$*" in *isotune-configured*) echo >> {log};; esac\nexec cc "$@"\n'
    )
    cc.chmod(0o755)
    shell.environment["CC"] = str(cc)
    first = tune(shell, doubling(shell))
    assert (compiled(first), len(log.read_text())) == (3, 3)
    assert any((shell.folder / "xdg/isotune/builds").iterdir())

    second = tune(shell, doubling(shell, files={"notes.py": "# no source names this"}))
    assert (compiled(second), len(log.read_text())) == (0, 3)
    assert [each["outcome"] for each in second] == ["Measured", "Measured", "BuildFailed"]
    assert second[2]["message"] == first[2]["message"]

    assert compiled(tune(shell, doubling(shell), "--no-cache")) == 3


@pytest.mark.parametrize(
    "change", ["header", "own header", "option", "computed header", "outside source"]
)
def test_whatever_changes_the_binary_is_built_again(shell, change):
    def document(factor):
        more = {"values": {"STEP": [1]}}
        if change == "own header":
            more["files"] = {"factor.h": f"#define FACTOR {factor}\n"}
        elif change == "outside source":
            (other := shell.folder / "my factor.c").write_text(f"int factor = {factor};")
            (shell.folder / "include/factor.h").write_text("extern int factor;")
            more["options"] = ["-DFACTOR=factor", str(other)]
        elif change == "option":
            (shell.folder / "include/factor.h").write_text("")
            more["options"] = [f"-DFACTOR={factor}"]
        else:
            (shell.folder / "include/factor.h").write_text(f"#define FACTOR {factor}\n")
        if change == "computed header":
            named = "#define Q(x) #x\n#define H(a, b) Q(a.b)\n#include H(factor, h)"
            more["source"] = SOURCE.replace('#include "factor.h"', named)
        return doubling(shell, **more)

    assert [each["outcome"] for each in tune(shell, document(2))] == ["Measured"]
    assert [each["outcome"] for each in tune(shell, document(3), code=1)] == ["WrongResult"]


def choices(trials):
    return sorted((each["key"], str(each.get("problem"))) for each in trials)


def test_a_second_tvm_search_chooses_the_same_schedules_and_compiles_none(shell):
    def document(seed):
        return manifest(size=64, search={"maxTrials": 20, "seed": seed}, device={"kind": "cpu"})

    first, second = tune(shell, document(1)), tune(shell, document(1))
    assert (compiled(first), compiled(second)) == (20, 0)
    assert choices(first) == choices(second) != choices(tune(shell, document(2)))
    assert {each["startedAt"] for each in first if "startedAt" in each}.isdisjoint(
        each.get("startedAt") for each in second
    )


WAITING = """#include <time.h>
void f(float *out, const float *x) {
  struct timespec start, now;
  clock_gettime(CLOCK_MONOTONIC, &start);
  do clock_gettime(CLOCK_MONOTONIC, &now);
  while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec
         < 200000 + A + B * 64);
  for (int j = 0; j < 64; j++) out[j] = 2 * x[j];
}
"""


@pytest.mark.parametrize(
    "more", [{}, {"problems": {"dimensions": [{"name": "size", "values": [1, 2]}]}}]
)
def test_a_second_model_search_compiles_nothing_though_only_noise_leads_it(shell, more):
    values = {"A": [*range(30)], "B": [*range(30)]}
    spec = {"search": {"maxTrials": 24, "strategy": "model"}} | more
    first, second = (tune(shell, doubling(shell, WAITING, values, spec=spec)) for _ in range(2))
    assert compiled(first) > 8 and compiled(second) == 0
    assert choices(first) == choices(second)


def test_candidates_with_one_binary_are_timed_once(shell):
    values, pruning = {"STEP": [1, 2], "UNUSED": [0, 1, 2]}, {"measurement": {"prune": True}}
    trials = tune(shell, doubling(shell, values=values, spec=pruning))
    by_number = {each["number"]: each for each in trials}
    repeats = [each for each in trials if "sameAs" in each]
    # The default is always timed, even if its build was not the first to end.
    # Nor does a disturbed timing stand for another.
    disturbed = sum(each["isolation"]["verdict"] == "Disturbed" for each in trials)
    assert 3 - disturbed <= len(repeats) <= 4
    for each in repeats:
        first = by_number[each["sameAs"]]
        assert each["parameters"]["STEP"] == first["parameters"]["STEP"]
        assert (each["value"], each["outcome"]) == (first["value"], "Pruned")
        assert not each.get("startedAt")
