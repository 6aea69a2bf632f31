"""What C, CUDA or OpenCL source may include, whichever way its conditions turn out."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

_INCLUDE = re.compile(r'#[ \t]*(?:include(?:_next)?|import|embed)[ \t]*(?:"(.+?)"|<(.+?)>)')
_FOLDER = re.compile(r"(?:-I|-isystem|-iquote|-idirafter|--include-(?:path|directory))=? *(.*)")


def included(text: str) -> list[str]:
    return [quoted or angled for quoted, angled in _INCLUDE.findall(text)]


def include_folders(options: Sequence[str]) -> list[str]:
    """Those that a compiler's options name."""
    pairs = zip(map(_FOLDER.fullmatch, options), [*options[1:], ""], strict=False)
    return [match[1] or following for match, following in pairs if match]


def found_beside(
    main: str, files: Mapping[str, str], options: Sequence[str], folder: Path
) -> dict[str, Path]:
    """Includes that `files` and `options` don't meet, but `folder` would, as it lies on the disk.

    Each comes with the folder in which a compiler finds it.
    """
    given = include_folders(options)
    found: dict[str, Path] = {}
    reached = [main]
    for file in reached:
        places = [os.path.dirname(file), *given, ""]
        for quoted, angled in _INCLUDE.findall(files[file]):
            name = quoted or angled
            paths = [os.path.normpath(os.path.join(place, name)) for place in places]
            if ours := next((each for each in paths if each in files), None):
                reached += [ours] * (ours not in reached)
            elif not any(os.path.isabs(each) and os.path.isfile(each) for each in paths):
                # A program that is called `random` must not be taken for <random>.
                searched = places if quoted else given
                holders = [folder / e for e in searched if os.path.isfile(folder / e / name)]
                if holders:
                    found[name] = holders[0]
    return found
