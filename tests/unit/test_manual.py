"""The manual's manifests are valid, its links lead somewhere, and it has every command."""

import re
from collections import Counter
from importlib import metadata
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
import typer.main
import yaml
from markdown_it import MarkdownIt

from isotune.cli.app import app
from isotune.manifest.parsing import parse_manifests
from isotune.schema.run import TuningRun
from tests.support.recordings import cache
from tests.support.runs import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub makes them."""
    found, seen, parts = set(), Counter(), tokens(page)
    for opening, heading in pairwise(parts):
        if opening.type == "heading_open":
            words = "".join(each.content for each in heading.children).lower()
            slug = re.sub(r"[^\w\- ]", "", words).replace(" ", "-")
            found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return found


def relative_links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    for address in filter(None, (each.attrGet("href") or each.attrGet("src") for each in inline)):
        if not (parts := urlsplit(address)).scheme:
            target = page.parent / unquote(parts.path) if parts.path else page
            yield address, target.resolve(), unquote(parts.fragment)


MANIFESTS = [
    pytest.param(token.content, id=f"{page.name}:{token.map[0] + 1}")
    for page in PAGES
    for token in tokens(page)
    if token.type == "fence" and token.info == "yaml" and "kind: TuningRun" in token.content
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    broken = [
        address
        for address, target, anchor in relative_links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_can_be_reached_from_the_readme():
    reached = [PAGES[0].resolve()]
    for page in reached:
        linked = {target for _, target, _ in relative_links(page) if target.suffix == ".md"}
        reached += [each for each in linked if each.exists() and each not in reached]
    assert [page.name for page in PAGES if page.resolve() not in reached] == []


@pytest.mark.parametrize("text", MANIFESTS)
def test_a_whole_manifest_is_valid(tmp_path, text):
    # The reader supplies the files that it names. Of those, validation reads only a recording.
    (tmp_path / "model.onnx").touch()
    for document in yaml.safe_load_all(text):
        if document["kind"] == "TuningRun":
            for name in TuningRun.model_validate(document).spec.workload.named_files().values():
                if name not in document["spec"].get("files", {}):
                    (tmp_path / name).write_text(cache({"x": 1, "time": 1}))
    assert parse_manifests(text.encode(), "the page", tmp_path)


def test_every_command_has_a_row_with_all_its_flags():
    page = (REPOSITORY / "docs/reference/commands.md").read_text()
    rows = page.replace("*where*", "`--cluster`, `--namespace`, `--context`").splitlines()
    program = typer.main.get_command(app)

    def flags(command):
        return {flag for each in command.params for flag in each.opts if flag.startswith("--")}

    for name, command in program.commands.items():
        [row] = [each for each in rows if re.match(rf"\| `isotune {name}\b", each)]
        assert set(re.findall(r"`(--[a-z-]+)", row)) == flags(command), name
    assert [flag for flag in flags(program) if flag not in page] == []


def test_the_manual_names_the_cuda_runtime_that_tvms_wheel_links_to():
    library = metadata.distribution("apache-tvm").locate_file("tvm/lib/libtvm_runtime_cuda.so")
    [needed] = set(re.findall(rb"libcudart\.so\.\d+", library.read_bytes()))
    assert f"`{needed.decode()}`" in (REPOSITORY / "docs/tasks/ship-the-winner.md").read_text()
