import tempfile

import pytest

from isotune_runner.build import nvrtc
from isotune_runner.build.precompiled_headers import PrecompiledHeaders, prelude
from isotune_runner.build.standard_headers import IMPLICIT, STANDARD_HEADERS
from isotune_runner.errors import CandidateError

HALF = "#include <cuda_fp16.h>\n"
SCALE = f"""/* Scales
   in place. */
#include <stdint.h>
{HALF}
__constant__ float shift;
template <int N> __global__ void scale(half *x) {{ x[N] = float(x[N]) * FACTOR + shift; }}
"""


def build(factor, options=(), name="FACTOR"):
    """As a kernel workload does."""
    source = f'{IMPLICIT}#define {name} {factor}\n#line 1 "scale.cu"\n{SCALE}'
    names = ["scale<4>", "&shift"]
    return nvrtc.compile_named(source, "sm_90", options, "scale.cu", STANDARD_HEADERS, names)


@pytest.fixture
def logs(monkeypatch):
    """What NVRTC says of each compilation, in a process that has precompiled nothing yet."""
    monkeypatch.setattr(nvrtc, "_precompiled", PrecompiledHeaders())
    monkeypatch.setattr(nvrtc, "_QUIETLY", "--pch-messages=true")
    bindings, said = nvrtc._bindings(), []
    destroy = bindings.nvrtcDestroyProgram

    def read_log(program):
        log = nvrtc._fetch(bindings.nvrtcGetProgramLogSize, bindings.nvrtcGetProgramLog, program)
        said.append(log.decode())
        return destroy(program)

    monkeypatch.setattr(bindings, "nvrtcDestroyProgram", read_log)
    return said


def used(log):
    return "using precompiled header" in log


def test_later_candidates_skip_the_headers_and_build_the_same(logs, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    as_written = build(3)
    assert not used(logs[-1])
    assert build(5) != as_written and used(logs[-1])
    assert build(3) == as_written and used(logs[-1])
    assert not list(tmp_path.iterdir())


def test_an_error_keeps_its_line_and_harms_no_later_build(logs):
    as_written = build(3)
    with pytest.raises(CandidateError, match=r"scale\.cu\(7\).*undeclared_name"):
        build("undeclared_name")
    assert used(logs[-1])
    assert build(3) == as_written and used(logs[-1])


def test_a_parameter_that_breaks_a_header_fails_every_time(logs):
    for _ in range(2):
        with pytest.raises(CandidateError, match="cuda_fp16"):
            build(3, ["-DFACTOR=3"], name="x")


def test_options_that_keep_changing_make_few_files(logs):
    for registers in (32, 40, 48):
        for factor in (3, 5):
            build(factor, [f"--maxrregcount={registers}"])
    assert sum(map(used, logs)) == 2


def test_with_nowhere_to_precompile_the_source_is_built_as_written(logs, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert build(3) == build(3)
    assert not any(map(used, logs))


@pytest.mark.parametrize(
    "before",
    [
        "#define __CUDA_NO_HALF_OPERATORS__ 1\n",
        "#define NDEBUG 1\n",
        "#define min(a, b) a\n",
        "#if WIDE\n",
        '#include "settings.h"\n',
        "#include <settings.h>\n",
        "namespace inner {\n",
        "// ",
        "// goes on \\\n",
        "#define WIDE 1 /* until the end\n",
    ],
)
def test_a_header_is_not_moved_past_what_could_alter_it(before):
    assert HALF in prelude(f"// A kernel.\n#define WIDE 1\n{HALF}{before}")
    assert prelude(f"// A kernel.\n#define WIDE 1\n{before}{HALF}") == ""
