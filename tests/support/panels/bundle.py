"""page.jsx and the npm packages that it needs, bundled into a page in the cache."""

import filecmp
import shutil
from pathlib import Path

import pytest

from tests.support.cluster import layout
from tests.support.cluster.shell import locked, run

SOURCES = Path(__file__).parent
FOLDER = layout.CACHE / "panels"
PAGE = """<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="page.css">
<main></main><script src="page.js"></script>"""


def build():
    """Returns the page's file."""
    if not shutil.which("npm"):
        pytest.skip("drawing the panels needs npm on PATH")
    with locked(FOLDER):
        _make("installed", ("package.json", "package-lock.json"), _install)
        _make("bundled", ("package-lock.json", "page.jsx"), _bundle)
        (FOLDER / "page.html").write_text(PAGE)
    return FOLDER / "page.html"


def _make(step, names, action):
    """Runs the action unless it has already succeeded on these very sources."""
    receipt = FOLDER / step
    if not any(filecmp.cmpfiles(SOURCES, receipt, names, shallow=False)[1:]):
        return
    shutil.rmtree(receipt, ignore_errors=True)
    for name in names:
        shutil.copy(SOURCES / name, FOLDER)
    action()
    receipt.mkdir()
    for name in names:
        shutil.copy(FOLDER / name, receipt)


def _install():
    run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=FOLDER)


def _bundle():
    run(
        *(FOLDER / "node_modules/.bin/esbuild", "page.jsx", "--bundle", "--outfile=page.js"),
        *("--jsx=automatic", "--minify-whitespace", "--loader:.woff2=dataurl"),
        # A code editor, which @grafana/ui loads on demand and no panel asks for.
        "--external:monaco-editor",
        *('--define:process.env.NODE_ENV="production"', "--define:global=window"),
        cwd=FOLDER,
    )
