"""Follows includes out of the run's files.

NVRTC and OpenCL can't list what they read, and each candidate may read other headers. So every
include counts, whatever condition it stands under, in every folder that has a file of its name.
"""

import os
import re
from collections.abc import Iterable, Sequence

from isotune.protocol.provenance import is_system_file
from isotune.schema.includes import included
from isotune_runner.provenance.digests import Digests

_SOURCE = r"(?<![\w./+-])[\w./+-]+\.(?:h|hh|hpp|hxx|cuh|clh|inc|inl|c|cc|cpp|cxx|cu|cl|s|S)\b"
_MACRO_LINE = re.compile(r"#[ \t]*(?:define|include)[ \t]+\w.*")
_COMPUTED = re.compile(
    r'^[ \t]*#[ \t]*(?:include(?:_next)?|embed)[ \t]+[^\s<"]|\.(?:incbin|include)\s+\\?"', re.M
)


def sources_named(text: str) -> list[str]:
    return re.findall(_SOURCE, text)


def follow(
    texts: Iterable[str], names: Iterable[str], folders: Sequence[str], digests: Digests
) -> None:
    """From what `texts` include, and from `names`. Relative folders hold only the run's files."""
    unread = [*names, *(name for text in texts for name in _named(text, digests))]
    searched: set[str] = set()
    while unread:
        if (name := unread.pop()) in searched:
            continue
        searched.add(name)
        for path in {os.path.join(folder, name) for folder in ("", *folders)}:
            if not (os.path.isabs(path) and os.path.isfile(path)):
                continue
            # Only the file system knows where `..` leads from a link.
            path = os.path.realpath(path) if ".." in path else os.path.normpath(path)
            if content := digests.add(path):
                text = content.decode(errors="replace")
                found = included(text) if is_system_file(path) else _named(text, digests)
                unread += [*found, *(os.path.join(os.path.dirname(path), each) for each in found)]


def _named(text: str, digests: Digests) -> list[str]:
    """With what a macro may hold, for `#include MACRO`."""
    digests.may_be_incomplete |= bool(_COMPUTED.search(text))
    return [*included(text), *sources_named("\n".join(_MACRO_LINE.findall(text)))]
