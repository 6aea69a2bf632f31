"""Writes what a command has made: to standard output, a file or a folder, whole or not at all."""

import contextlib
import filecmp
import os
import secrets
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from isotune.runs.errors import BAD_INPUT, FAILED, CommandError

_BAD_PATH = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)


def write(out: str, content: Iterable[bytes]) -> None:
    """`out` is a file, or - for standard output."""
    if out == "-":
        _send(content)
        return
    try:
        _save(Path(out), content)
    except OSError as error:
        raise unwritable(out, error) from None


def unwritable(out: str, error: OSError) -> CommandError:
    code = BAD_INPUT if isinstance(error, _BAD_PATH) else FAILED
    return CommandError(f"can't write {out}: {error.strerror}; give another --out", code)


def _send(content: Iterable[bytes]) -> None:
    try:
        # With a buffer of its own, so that Python doesn't try again, and fail again, at exit.
        with os.fdopen(sys.stdout.fileno(), "wb", closefd=False) as out:
            out.writelines(content)
    except BrokenPipeError:
        raise  # The reader has seen enough, as `head` does. Typer ends quietly.
    except OSError as error:
        raise CommandError(f"can't write to standard output: {error.strerror}", FAILED) from None


def _save(path: Path, content: Iterable[bytes]) -> None:
    """If it raises `OSError`, what was at `path` is still there."""
    if path.exists() and not path.is_file():
        # A pipe or a device has nothing to lose, and must not be replaced.
        with path.open("wb") as file:
            file.writelines(content)
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".isotune-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                # Renaming would get round a read-only file's protection.
                target.open("ab").close()
                shutil.copymode(target, draft)
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def add_files(draft: Path, folder: Path) -> list[str]:
    """Copies all of `draft` into `folder`, or nothing, and replaces no file. Returns the names."""
    names = sorted(str(path.relative_to(draft)) for path in draft.rglob("*") if path.is_file())
    inside = Path(os.path.realpath(folder))
    new = [name for name in names if not os.path.lexists(folder / name)]
    for name in names:
        target = folder / name
        if name not in new and not (target.is_file() and filecmp.cmp(draft / name, target, False)):
            raise CommandError(
                f"--out: {target} exists and would be lost; move it, or give another folder"
            )
        if name in new and not Path(os.path.realpath(target)).is_relative_to(inside):
            raise CommandError(
                f"--out: a link would put {name} outside {folder}; give another folder"
            )
    with contextlib.ExitStack() as undo:
        for name in new:
            target = folder / name
            for parent in reversed(target.parents):
                if not os.path.lexists(parent):
                    parent.mkdir()
                    undo.callback(parent.rmdir)
            with (draft / name).open("rb") as content, target.open("xb") as file:
                undo.callback(target.unlink)
                shutil.copyfileobj(content, file)
        undo.pop_all()
    return names
