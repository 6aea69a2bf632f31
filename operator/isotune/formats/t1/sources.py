"""The kernel that a T1 file names, with the headers that it includes."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from isotune.formats.t1.problem import T1Error
from isotune.schema.files import LARGEST_FILES, as_text, stays_inside

_FIELD = "KernelSpecification.KernelFile"
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Sources:
    name: str
    files: dict[str, str]
    """Empty if the kernel was not found."""

    @property
    def code(self) -> str:
        return "\n".join(_COMMENT.sub(" ", text) for text in self.files.values())


def read_sources(given: str, folder: Path, warnings: list[str]) -> Sources:
    name = posixpath.normpath(given.replace("\\", "/"))
    if not stays_inside(name):
        # A T1 file from elsewhere must not be able to copy any of the user's files into a manifest.
        name = posixpath.basename(name)
        warnings.append(f"{_FIELD}: {given} is outside the T1 file's folder; {name} is used")
    files: dict[str, str] = {}
    wanted = [name]
    for each in wanted:
        if each not in files and (text := _read(each, folder, warnings)) is not None:
            files[each] = text
            for header in _INCLUDE.findall(_COMMENT.sub(" ", text)):
                beside = posixpath.join(posixpath.dirname(each), header)
                wanted += [posixpath.normpath(beside), posixpath.normpath(header)]
    if not files:
        warnings.append(
            f"{_FIELD}: {name} is not in the T1 file's folder, so it is not inlined; "
            "put it beside the manifest before you validate or run that"
        )
    return Sources(name, files)


def _read(name: str, folder: Path, warnings: list[str]) -> str | None:
    path = folder / name
    try:
        if not (stays_inside(name) and path.is_file()):
            return None
        if not path.resolve().is_relative_to(folder.resolve()):
            warnings.append(f"{_FIELD}: {name} is a link out of the folder, so it is not read")
            return None
        with path.open("rb") as file:
            return as_text(file.read(LARGEST_FILES + 1))
    except ValueError as error:
        raise T1Error(f"{path} {error}", _FIELD) from None
    except OSError as error:
        raise T1Error(f"can't read {path}: {error.strerror}", _FIELD) from None
