"""Whatever makes a run's numbers is in its record, and what a run writes is not."""

import os
import subprocess
import sys
from importlib import metadata

import pytest

from isotune.protocol.messages import Definition
from isotune.protocol.provenance import Provenance, is_system_file
from isotune.schema.run import TuningRun
from isotune_runner.build import nvrtc
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.provenance.record import Record
from tests.support.kernel_manifests import kernel, output
from tests.support.runs import manifest

KINDS = {"c": "cpu", "cuda": "cuda", "opencl": "opencl"}


def record(document, kind="cpu", driver=""):
    spec = TuningRun.model_validate(document).spec
    return Record(Definition.of(spec, spec.files, kind), DeviceInfo(kind, "id", "m", driver=driver))


def source(text, language="c", **more):
    geometry = {} if language == "c" else {"grid": [1], "block": [1]}
    return record(kernel(text, output(), language=language, **geometry, **more), KINDS[language])


def command(*args, **spec):
    return record(manifest(workload={"command": {"args": [*map(str, args)]}}, **spec))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def below(folder, found):
    paths = found.provenance.files
    return {os.path.relpath(each, folder) for each in paths if each.startswith(str(folder))}


@pytest.mark.parametrize("language", KINDS)
@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ('#include "a.h"', ["-I@/with space"], {}),
        ("#if X == 2\n # include <a.h>\n#endif", ["-I", "@/with space"], {"X": [1, 2]}),
        ('#include "@/with space/a.h"', [], {}),
        ('#define H "a.h"\n#include H', ["--include-path=@/with space"], {}),
        ("#include H", ["-isystem", "@/with space"], {"H": ["<none.h>", "<a.h>"]}),
        ("#include <a.h>", ["-I", "@/{D}"], {"D": ["none", "with space"]}),
        ("", ["-include", "@/with space/a.h"], {}),
    ],
)
def test_headers_are_followed_wherever_they_lie(tmp_path, language, text, options, values):
    inner = {"with space/a.h": '#include "../b.h"', "b.h": '#include "with space/a.h"'}
    write(tmp_path, inner | {"with space/unused.h": ""})
    text, *options = (each.replace("@", str(tmp_path)) for each in (text, *options))
    found = source(text, language, compilerOptions=options, values=values)
    assert below(tmp_path, found) == set(inner)


def test_the_c_compiler_its_variables_and_what_it_links(tmp_path, monkeypatch):
    files = dict.fromkeys(("path/a.h", "own/b.h", "lib/libx.a", "more.c", "listed/c.h"), "")
    files |= {"wrapper": '#!/bin/sh\nexec cc "$@"', "options": f"-I{tmp_path}/listed"}
    write(tmp_path, files)
    (tmp_path / "wrapper").chmod(0o755)
    monkeypatch.setenv("CC", f"{tmp_path}/wrapper -I{tmp_path}/own")
    monkeypatch.setenv("CPATH", f"{tmp_path}/path")
    options = [f"-L{tmp_path}/lib", "-lx", f"{tmp_path}/more.c", f"@{tmp_path}/options"]
    text = "".join(f"#include <{name}.h>\n" for name in ("a", "b", "c", "math"))
    found = source(text, compilerOptions=options)
    assert below(tmp_path, found) == set(files)
    assert "/usr/include/math.h" in found.provenance.files
    assert found.provenance.tools == {
        "cc": subprocess.getoutput("cc --version").splitlines()[0],
        "numpy": metadata.version("numpy"),
        "$CC": os.environ["CC"],
        "$CPATH": os.environ["CPATH"],
    }


def test_each_device_has_its_own_compiler_and_driver():
    cuda = record(manifest(), "cuda", driver="580.1").provenance
    major, minor = nvrtc.version()
    assert (cuda.driver, cuda.tools["nvrtc"]) == ("580.1", f"libnvrtc.so.{major}")
    assert any(v.startswith(f"{major}.{minor}.") for n, v in cuda.tools.items() if "nvrtc" in n)
    assert cuda.tools["apache-tvm"] == metadata.version("apache-tvm")
    assert "cc" in record(manifest()).provenance.tools.keys() - cuda.tools.keys()
    assert "pyopencl" in source("", "opencl").provenance.tools
    later = record(manifest(), "cuda", driver="590.2").provenance
    assert later.changes_since(cuda) == ["the driver was 580.1 and is now 590.2"]


def test_a_commands_program_and_the_libraries_that_it_loads(tmp_path, monkeypatch):
    write(tmp_path, {"x.c": "int x;", "main.c": "extern int x; int main() { return x; }"})
    build = "cc -shared -fPIC x.c -o libx.so && cc main.c -L. -lx -Wl,-rpath,$PWD -o a-bench"
    subprocess.run(build, shell=True, cwd=tmp_path, check=True)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for found in (
        command(tmp_path / "a-bench", "{seed}"),
        command("env", "A=1", "a-bench"),
        command("sh", "-c", f"cd /; {tmp_path}/a-bench {{trial}}|cat"),
        command("sh", "run", files={"run": "exec a-bench"}),
    ):
        assert below(tmp_path, found) == {"a-bench", "libx.so"}


def test_a_script_counts_and_an_output_does_not(tmp_path):
    write(tmp_path, {"script": f". {tmp_path}/inner", "inner": "", "log": "", "made.sh": ""})
    os.mkfifo(tmp_path / "pipe.sh")
    rest = tmp_path / "log", "-o", tmp_path / "made.sh", tmp_path / "pipe.sh", "/" + "x" * 5000
    rest += ("/proc/self/mem",)
    assert below(tmp_path, command("sh", "-e", tmp_path / "script", *rest)) == {"script", "inner"}


@pytest.mark.parametrize("way", ["function", "script", "module"])
def test_python_imports_are_followed(tmp_path, monkeypatch, way):
    used = {
        "ops/__init__.py": "from .fast import (\n  kernel as k,\n)",
        "ops/fast/kernel.py": "def f():\n    from .. import sizes\n    import yaml, json",
        "ops/sizes.py": f"LIBRARY = '{tmp_path}/native.so'",
        "native.so": "",
    }
    write(tmp_path, used | {"ops/unused.py": "import scipy"})
    if way == "function":
        functions = {"inputs": "./b.py:inputs", "function": "b.py:f"}
        text = f"import sys; sys.path.insert(0, '{tmp_path}'); import ops"
        found = record(manifest(workload={"python": functions}, files={"b.py": text}))
    elif way == "script":
        write(tmp_path, {"main.py": "import os, ops"})
        found = command(sys.executable, "-u", tmp_path / "main.py")
    else:
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        found = command(sys.executable, "-m", "ops")
    assert below(tmp_path, found) - {"main.py"} == set(used)
    assert found.provenance.tools["pyyaml"] == metadata.version("pyyaml")
    assert "scipy" not in found.provenance.tools


def test_a_file_that_changes_meanwhile_brings_a_warning(tmp_path):
    write(tmp_path, {"a.h": "1"})
    found = source(f'#include "{tmp_path}/a.h"')
    write(tmp_path, {"a.h": "1"})
    assert found.warnings() == []
    write(tmp_path, {"a.h": "22"})
    [warning] = found.warnings()
    assert (warning.code, warning.split()[0]) == ("FileChanged", f"{tmp_path}/a.h")


def test_status_has_room_for_any_number_of_files():
    files = {f"/src/{number:04}.h": "digest" for number in range(2000)}
    one, other = (Provenance(files=files | {"/src/9999.h": last * 6}).versions() for last in "ab")
    assert len(str(one)) < 4200
    assert [name for name in one if one[name] != other[name]] == ["other files"]
    assert not any(map(is_system_file, source("#include <math.h>").provenance.versions()))


@pytest.mark.parametrize(
    "script",
    [
        'cd "$(dirname "$0")"; exec ./bin/real',
        'exec "$(dirname "$0")/bin/real"',
        "exec ${0%/*}/bin/real",
        'HERE=$(dirname $0); "$HERE"/bin/real',
        "TOOLS=@/bin; $TOOLS/real",
        "cd @; cd bin; sh real",
    ],
)
def test_a_wrappers_program_is_found_by_a_relative_path(tmp_path, script):
    files = {"run.sh": script.replace("@", str(tmp_path)), "bin/real": "#!/bin/sh"}
    write(tmp_path, files | {"bin/unused": "#!/bin/sh"})
    assert below(tmp_path, command("sh", tmp_path / "run.sh")) == set(files)


def test_a_build_in_another_folder_has_its_sources_recorded_and_not_its_outputs(tmp_path):
    sources = {"Makefile": "bench: k.c\n\tcc k.c -o $@", "k.c": '#include "tile.h"'}
    write(tmp_path, sources | {"tile.h": "", "bench": "#!/bin/sh"})
    found = command("sh", "-c", f"cd {tmp_path} && echo {{trial}} > tile.h && make && ./bench")
    assert below(tmp_path, found) == set(sources)


def test_a_command_that_compiles_records_its_compiler_and_flags(tmp_path, monkeypatch):
    write(tmp_path, {"my-cc": "#!/bin/sh"})
    monkeypatch.setenv("CC", str(tmp_path / "my-cc"))
    monkeypatch.setenv("CFLAGS", "-O3")
    found = command("sh", "b.sh", files={"b.sh": "${CC:-cc} $CFLAGS k.c"})
    assert (below(tmp_path, found), found.provenance.tools["$CFLAGS"]) == ({"my-cc"}, "-O3")


def test_records_made_in_one_process_follow_its_variables(tmp_path, monkeypatch):
    workload = {"python": {"inputs": "b.py:inputs", "function": "b.py:f"}}
    for side in "ab":
        write(tmp_path / side, {"ops.py": "", "solve": "#!/bin/sh"})
        (tmp_path / side / "solve").chmod(0o755)
        for name in ("PATH", "PYTHONPATH"):
            monkeypatch.setenv(name, str(tmp_path / side))
        function = record(manifest(workload=workload, files={"b.py": "import ops"}))
        assert below(tmp_path, function) == {f"{side}/ops.py"}
        assert below(tmp_path, command("solve")) == {f"{side}/solve"}


def test_native_code_that_python_names_is_found_where_it_would_be_loaded(tmp_path, monkeypatch):
    files = {"ops.py": "load(HERE / 'csrc/k.cu')", "csrc/k.cu": '#include "k.h"', "csrc/k.h": ""}
    write(tmp_path, files | {"lib/libq.so.1": "", "lib/libunused.so": ""})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "lib"))
    workload = {"python": {"inputs": "b.py:inputs", "function": "b.py:f"}}
    found = record(manifest(workload=workload, files={"b.py": "import ops; CDLL('libq.so.1')"}))
    assert below(tmp_path, found) == {*files, "lib/libq.so.1"}
