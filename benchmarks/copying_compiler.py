"""Stands in for the C compiler, in a space where only the parameter `CRASH` changes the code."""

from pathlib import Path

# The parameter `COPY` makes each copy another binary, or it would be timed only once.
_SCRIPT = """#!/bin/sh
[ -e isotune-configured.c ] || exec cc "$@"
for word; do [ "$last" = -o ] && out=$word; last=$word; done
while read -r _ name value; do
  case $name in COPY) copy=$value;; CRASH) crash=$value;; 1) break;; esac
done < isotune-configured.c
kept="$0.built$crash"
[ -e "$kept" ] || { cc "$@" && mv "$out" "$kept.$$" && mv "$kept.$$" "$kept"; }
cat "$kept" > "$out" && echo "$copy" >> "$out"
"""


def write(folder: Path, seconds: float = 0) -> str:
    """A value for `CC` that builds once, and then copies. Each call waits for `seconds`."""
    (file := folder / "compiler").write_text(_SCRIPT + f"exec sleep {seconds}\n" * bool(seconds))
    file.chmod(0o755)
    return str(file)
