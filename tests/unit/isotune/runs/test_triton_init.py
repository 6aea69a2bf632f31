import pytest

from isotune.runs.errors import CommandError
from isotune.runs.manifests import read_manifests
from isotune.runs.triton_init import first_manifest

SOURCE = """
import torch, triton, triton.language as tl
from rounding import up

@triton.jit
def _add(x, y, out, n, BLOCK: tl.constexpr, ROW_TILE: tl.constexpr, NEGATE: tl.constexpr):
    pass

def add(x, y, scale: float, negate=False):
    N = x.numel()
    _add[(1,)](x, y, x, N, 512, ROW_TILE=up(N), NEGATE=negate)
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "rounding.py").write_text("import math")
    (tmp_path / "ops.py").write_text(SOURCE.replace("\n", "\r\n"), encoding="utf-8-sig")
    return tmp_path / "ops.py"


def test_a_plain_kernel_gets_a_space_round_its_own_tile(file):
    [manifest] = read_manifests(first_manifest(f"{file}:_add", None))
    defaults = {each.name: each.first() for each in manifest.run.spec.space.parameters}
    assert defaults == {"BLOCK": 512, "num_warps": 4}
    assert manifest.problems.names() == ["N"]
    assert manifest.files.keys() == {"ops.py", "rounding.py", "inputs.py"}
    assert "y = torch.randn(N, **like)\n    scale = 1.0\n" in manifest.files["inputs.py"]


@pytest.mark.parametrize(
    ("taken", "first", "names"),
    [("", "pass", None), ("like", "seed, weight = like.shape", ["seed_", "weight_"])],
)
def test_a_wrapper_that_warms_its_kernel_up_keeps_its_own_values(tmp_path, taken, first, names):
    (file := tmp_path / "ops.py").write_text(
        "@triton.jit\ndef k(x, BLOCK: tl.constexpr = 128): pass\n"
        f"def wrapper({taken}):\n    {first}\n    k.warmup(1, grid=(1,), num_warps=16)\n"
    )
    [manifest] = read_manifests(first_manifest(f"{file}:k", None))
    defaults = {each.name: each.first() for each in manifest.run.spec.space.parameters}
    assert defaults == {"BLOCK": 128, "num_warps": 16}
    assert (manifest.problems and manifest.problems.names()) == names
    assert "def launch" not in manifest.files["inputs.py"]
    compile(manifest.files["inputs.py"], "inputs.py", "exec")


@pytest.mark.parametrize(
    ("ending", "out", "words"),
    [
        (":add", None, "has no @triton.jit function add; it has: _add"),
        ("", None, "is not FILE.py:KERNEL"),
        (".py:_add", None, "can't read"),
        (":_add", "below/run.yaml", "must lie beside"),
    ],
)
def test_mistakes_are_named(file, ending, out, words):
    with pytest.raises(CommandError, match=words):
        first_manifest(f"{file}{ending}", out and str(file.parent / out))
