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
from isotune_runner.provenance.digests import Digests

_WORD = re.compile(r"""[^\s;|&()<>=,`"']+|>""")
_COMMENT = re.compile(r"(?:^|\s)#(?!!).*")
_PYTHON = re.compile(r"python[\d.]*")
_INTERPRETER = re.compile(rf"{_PYTHON.pattern}|(?:ba|da|k|z)?sh|source|\.|perl|ruby|node|julia")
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
    return _WORD.findall(os.path.expandvars(_COMMENT.sub("", text)).replace("#!", ""))


def after(option: str, words: Sequence[str]) -> list[str]:
    return [word for before, word in itertools.pairwise(words) if before == option]


@dataclass
class Programs:
    digests: Digests
    files: dict[str, str]
    """Those of the run's own that have yet to be followed."""
    words: list[str] = field(default_factory=list)
    """Of every command line and script that was followed."""
    python: dict[str, str] = field(default_factory=dict)
    """The text of each Python script, by its path."""
    interpreters: list[str] = field(default_factory=list)
    """Python's, among the programs."""

    def follow(self, words: Sequence[str]) -> None:
        """Other files may be the command's outputs, and so may one that follows `-o` or `>`."""
        written = {*after("-o", words), *after(">", words)}
        self.words += (read := [word for word in words if word not in written])
        awaits_script = False
        for word in (each for each in read if not each.startswith("-")):
            path = word.removeprefix("@") if "/" in word else _which(word)
            if (name := word.removeprefix("./")) in self.files:
                if awaits_script or _CODE.fullmatch(name) or self.files[name].startswith("#!"):
                    self._script(name, self.files.pop(name))
            # A compiler reads more options from @FILE.
            elif path and (awaits_script or word.startswith("@") or _is_code(path)):
                self._add(os.path.normpath(path))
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
            self.follow(words_of(text))


@functools.cache
def _which(word: str) -> str | None:
    found = shutil.which(word)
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
