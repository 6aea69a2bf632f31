"""Finds the programs, scripts and libraries that a command line names, and those that they name."""

import contextlib
import functools
import itertools
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field

from isotune.protocol.provenance import is_system_file
from isotune.schema.workloads.command import INTERPRETER
from isotune_runner.provenance.digests import Digests

_WORD = re.compile(r"""[^\s;|&()<>=,`"']+|>""")
_COMMENT = re.compile(r"(?:^|\s)#(?!!).*")
_WITH_DEFAULT = re.compile(r"\$\{(\w+):?[-=]([^}]*)\}")
_VARIABLE_FOLDER = re.compile(r"^\$(?:\{[^}]*\}|\w+)/")
_BUILD_TOOL = re.compile(r"[cg]?make|ninja|meson|cargo|bazel")
_PYTHON = re.compile(r"python[\d.]*")
_INTERPRETER = re.compile(rf"{INTERPRETER.pattern}|source|\.")
_CODE = re.compile(r".*\.(?:py|sh|pl|rb|js|jl|lua|R|jar|a|o|so[.\d]*|ptx|cubin)")
_ELF, _SCRIPT = b"\x7fELF", b"#!"
_PATIENCE_SECONDS = 20


def output_of(*command: str) -> str:
    """Both streams, or nothing if it can't be run. What needs that program will say why."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=os.environ | {"LC_ALL": "C"},
            timeout=_PATIENCE_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return (done.stdout + done.stderr).decode(errors="replace")


def words_of(text: str) -> list[str]:
    text = _WITH_DEFAULT.sub(lambda m: os.environ.get(m[1]) or m[2], _COMMENT.sub("", text))
    return _WORD.findall(os.path.expandvars(text).replace("#!", ""))


def after(option: str, words: Sequence[str]) -> list[str]:
    return [word for before, word in itertools.pairwise(words) if before == option]


@dataclass
class Programs:
    digests: Digests
    files: dict[str, str]
    """Those of the run's own that have yet to be followed."""
    words: list[str] = field(default_factory=list)
    """Of every command line and script that was followed."""
    folders: list[str] = field(default_factory=list)
    """Those outside the run's own in which they may work."""
    python: dict[str, str] = field(default_factory=dict)
    """The text of each Python script, by its path."""
    interpreters: list[str] = field(default_factory=list)
    """Python's, among the programs."""

    def follow(self, words: Sequence[str], here: str = "") -> None:
        """Other files may be the command's outputs, and so may one that follows `-o` or `>`.

        `here` is the folder of the script that has these words.
        """
        folders = _folders(words, here)
        self.folders += folders
        written = {*after("-o", words), *after(">", words)}
        self.digests.outputs |= {path for word in written for path in _within(folders, word)}
        self.words += (read := [word for word in words if word not in written])
        awaits_script = has_made = False
        for word in (each for each in read if not each.startswith("-")):
            path = word.removeprefix("@") if "/" in word else _which(word, os.environ.get("PATH"))
            name = word.removeprefix("./")
            if name in self.files and (
                awaits_script or _CODE.fullmatch(name) or self.files[name].startswith("#!")
            ):
                self._script(name, self.files.pop(name))
            # What lies in a folder where a build tool has run may be that tool's output.
            is_nearby = awaits_script or (not has_made and ("/" in word or _CODE.fullmatch(word)))
            for each in [*filter(None, [path]), *(_within(folders, word) if is_nearby else ())]:
                # A compiler reads more options from @FILE.
                if awaits_script or word.startswith("@") or _is_code(each):
                    self._add(os.path.normpath(each))
            if _BUILD_TOOL.fullmatch(os.path.basename(word)):
                has_made = True
                for makefile in _within(folders, "Makefile"):
                    self._add(makefile)
            awaits_script = bool(_INTERPRETER.fullmatch(os.path.basename(word)))

    def _add(self, path: str) -> None:
        content = self.digests.add(path)
        if content and _PYTHON.fullmatch(os.path.basename(path)):
            self.interpreters.append(path)
        if not content or is_system_file(path):
            return
        if content.startswith(_ELF):
            for library in re.findall(r"=> (/.*) \(0x", output_of("ldd", path)):
                self.digests.add(os.path.normpath(library))
        elif b"\0" not in content:
            self._script(path, content.decode(errors="replace"))

    def _script(self, path: str, text: str) -> None:
        if path.endswith(".py") or re.match(r"#!.*python", text):
            self.python[path] = text
            self.follow(words_of(text.partition("\n")[0]) * text.startswith("#!"))
        else:
            self.follow(words_of(text), os.path.dirname(path))


def _folders(words: Sequence[str], here: str) -> list[str]:
    """Those in which a relative path may start, other than the run's own."""
    entered = [each for before in ("cd", "pushd", "-C", "--chdir") for each in after(before, words)]
    # A variable that the script sets may hold any folder that it names.
    entered += [word for word in words if word.startswith("/")] * any("$" in w for w in words)
    found = [here] * os.path.isabs(here)
    for word in entered:
        found += filter(os.path.isdir, [word] * os.path.isabs(word) + _within(found, word))
    return [each for each in dict.fromkeys(found) if not is_system_file(f"{each}/")]


def _within(folders: Sequence[str], word: str) -> list[str]:
    """What `x`, `$HERE/x` and `$(dirname $0)/x`, whose last word is `/x`, may stand for."""
    rest = _VARIABLE_FOLDER.sub("", word).lstrip("/")
    return [os.path.normpath(os.path.join(folder, rest)) for folder in folders]


@functools.cache
def _which(word: str, search_path: str | None) -> str | None:
    found = shutil.which(word, path=search_path)
    return found and os.path.abspath(found)


def _is_code(path: str) -> bool:
    if _CODE.fullmatch(path):
        return True
    with contextlib.suppress(OSError):
        # Those of /proc have no size, and reading one may block.
        if os.path.isabs(path) and os.path.isfile(path) and os.path.getsize(path):
            with open(path, "rb") as file:
                return file.read(4).startswith((_ELF, _SCRIPT))
    return False
