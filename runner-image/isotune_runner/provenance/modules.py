"""Follows Python's imports out of the run's files, without running any of them.

An installed distribution is known by its version, and any other module by its content.
"""

import glob
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata

from isotune_runner.provenance.digests import Digests

_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]*(\([^)]*\)|(?:\\\n|[^\n;#])+)"
    r"""|(?:import_module|__import__)\(\s*["']([\w.]+)""",
    re.MULTILINE,
)
_PATH = re.compile(r"""["'](/[^"'\n]+)["']""")
_NATIVE = re.compile(r"""["']/?([\w./+-]+\.(?:so[.\d]*|cu|cl|c|cc|cpp|ptx|cubin))["']""")
_NOT_FOLLOWED = {*sys.stdlib_module_names, "isotune", "isotune_runner", "__main__"}
# What a library such as PyTorch computes with, though no user's file imports it.
_COMPUTING = re.compile(r"(?:nvidia-|triton)[\w.-]*")


def follow(
    scripts: Sequence[tuple[str, str]], roots: Sequence[str], digests: Digests
) -> tuple[dict[str, str], list[str]]:
    """Returns each imported distribution's version, and the paths that the code spells.

    `scripts` has the path and the text of each. `roots` is as `sys.path`.
    """
    texts = [text for _, text in scripts]
    paths = [each for script in scripts for each in _spelled(*script)]
    added = [path for text in texts if "sys.path" in text for path in _PATH.findall(text)]
    roots = [each for each in (*added, *roots) if os.path.isabs(each)]
    unread = [name for text in texts for name in _imports(text, "")]
    versions: dict[str, str] = {}
    searched: set[str] = set()
    loose: dict[str, str | None] = {}
    while unread:
        name = unread.pop()
        top = name.partition(".")[0]
        if name in searched or top in _NOT_FOLLOWED or not top.isidentifier():
            continue
        searched.add(name)
        if top not in loose:
            root = _root(top, roots)
            owners = _distributions(top, root) if root else []
            versions |= _versions(owners, roots)
            loose[top] = None if owners else root
        if root := loose[top]:
            unread.append(name.rpartition(".")[0])
            for path in _files(root, name):
                if (content := digests.add(path)) and path.endswith(".py"):
                    package = name if path.endswith("/__init__.py") else name.rpartition(".")[0]
                    unread += _imports(text := content.decode(errors="replace"), package)
                    paths += _spelled(path, text)
    return versions, paths


def _spelled(path: str, text: str) -> list[str]:
    """A native library or source may lie beside the module, or where the loader looks."""
    folders = [os.path.dirname(path), *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)]
    near = [os.path.join(folder, name) for name in _NATIVE.findall(text) for folder in folders]
    return [*_PATH.findall(text), *filter(os.path.isabs, near)]


def _imports(text: str, package: str) -> Iterator[str]:
    """Full names. Those after `from` may be of attributes, for which no file will be found."""
    for origin, names, by_call in _IMPORT.findall(text):
        if dots := len(origin) - len(origin.lstrip(".")):
            origin = f"{package.rsplit('.', dots - 1)[0]}.{origin[dots:]}".rstrip(".")
        yield by_call or origin
        for each in re.findall(r"[\w.]+", re.sub(r"\bas\s+\w+|#.*", "", names)):
            yield f"{origin}.{each}" if origin or dots else each


def _files(root: str, name: str) -> list[str]:
    stem = os.path.join(root, *name.split("."))
    plain = [each for each in (f"{stem}.py", f"{stem}/__init__.py") if os.path.isfile(each)]
    return plain or glob.glob(f"{glob.escape(stem)}.*so")


def _root(top: str, roots: Sequence[str]) -> str | None:
    """The folder that holds a module, or else a package without `__init__.py`."""
    if found := next((each for each in roots if _files(each, top)), None):
        return found
    if found := next((each for each in roots if os.path.isdir(f"{each}/{top}")), None):
        return found
    # An editable installation may be known only to a finder of its own.
    spec = None if top in sys.modules else importlib.util.find_spec(top)
    origin = spec.origin if spec and spec.has_location else None
    return origin and os.path.dirname(origin.removesuffix("/__init__.py"))


def _distributions(top: str, root: str) -> list[metadata.Distribution]:
    """Not `packages_distributions`, which parses every distribution's list of files."""
    entry = re.compile(rf"^{top}[/.]", re.MULTILINE)
    for name in (top, None):
        candidates = metadata.distributions(name=name, path=[root])
        if found := [each for each in candidates if entry.search(each.read_text("RECORD") or "")]:
            return found
    return [*metadata.distributions(name=top, path=[root])] * root.endswith("-packages")


def _versions(owners: Iterable[metadata.Distribution], roots: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for owner in owners:
        names = [match[0] for each in owner.requires or () if (match := _COMPUTING.match(each))]
        found |= installed(names, roots) | {owner.name.lower(): owner.version}
    return found


def search_path() -> list[str]:
    """That of a Python started now. Retiming sets each run's variables in a single process."""
    return [*filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(os.pathsep)), *sys.path]


def installed(names: Iterable[str], roots: list[str] | None = None) -> dict[str, str]:
    roots = search_path() if roots is None else roots
    first = {
        name: next(iter(metadata.distributions(name=name, path=roots)), None) for name in names
    }
    return {name: each.version for name, each in first.items() if each}
