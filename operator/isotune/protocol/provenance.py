"""What makes a run's numbers besides its definition, and how two such records differ."""

import hashlib
import json
from collections.abc import Mapping
from typing import Self

from isotune.schema.model import Model

_SYSTEM_FOLDERS = ("/bin/", "/lib/", "/lib64/", "/sbin/", "/usr/")
_LARGEST_VERSIONS = 4096
_LONGEST_VALUE = 200
_MOST_NAMED = 6


def is_system_file(path: str) -> bool:
    return path.startswith(_SYSTEM_FOLDERS) and not path.startswith("/usr/local/")


class Provenance(Model):
    tools: dict[str, str] = {}
    """The versions of compilers and libraries, and the variables that steer them."""
    files: dict[str, str] = {}
    """A digest of each header, program and module outside the run's files, by its path."""
    driver: str | None = None

    def changes_since(self, earlier: Self) -> list[str]:
        old, new = (each.tools | {"the driver": each.driver} for each in (earlier, self))
        tools = [
            f"{name} was {_shown(old.get(name))} and is now {_shown(new.get(name))}"
            for name in sorted(old.keys() | new.keys())
            if old.get(name) != new.get(name)
        ]
        return tools + file_changes(earlier.files, self.files)

    def within(self, earlier: Self) -> Self:
        """Without what only this record has, such as the program of a parameter's new value."""
        files = {path: digest for path, digest in self.files.items() if path in earlier.files}
        return self.model_copy(update={"files": files})

    def versions(self) -> dict[str, str]:
        """For status. One digest stands for the system's files, and for whatever has no room."""
        shown, rest, room = {}, [], _LARGEST_VERSIONS
        for name, value in (*sorted(self.tools.items()), *sorted(self.files.items())):
            size = len(json.dumps({name: value}))
            if size <= room and not is_system_file(name):
                shown[name], room = value, room - size
            else:
                rest.append((name, value))
        digest = hashlib.sha256(json.dumps(rest).encode()).hexdigest()[:16]
        return shown | ({"other files": digest} if rest else {})


def file_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    names = sorted(old.keys() | new.keys(), key=lambda name: (is_system_file(name), name))
    return [
        f"{name} {'is new' if name not in old else 'has changed' if name in new else 'is gone'}"
        for name in names
        if old.get(name) != new.get(name)
    ]


def listed(changes: list[str]) -> str:
    more = len(changes) - _MOST_NAMED
    return "; ".join([*changes[:_MOST_NAMED], *[f"and {more} more"] * (more > 0)])


def _shown(value: str | None) -> str:
    return "absent" if value is None else value[:_LONGEST_VALUE]
