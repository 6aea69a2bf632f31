import pytest

from isotune.schema.reasons import Reason
from scripts.generate import ROOT, generated

FILES = generated()


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_generated_file_is_current(path):
    assert path.read_text() == FILES[path], "run: make generate"


def test_every_reason_is_documented():
    page = (ROOT / "docs/tasks/troubleshoot.md").read_text()
    assert [name for name in Reason.__members__ if f"`{name}`" not in page] == []
