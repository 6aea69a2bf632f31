"""A run's files: where they may come from, and what they may be called."""

import base64
import io
import zlib
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from isotune.schema.model import FieldError, Input, cel, with_rules
from isotune.schema.runner import Reference
from isotune.schema.text import decoded, unzipped, without_bom

_LONGEST_NAME = 255
LARGEST_FILES = 64 * 2**20


class TooLarge(ValueError):
    """A file, or what it unzips to, is over the limit that was given."""


class FileSource(Input):
    """Give one of `configMapRef` and `path`."""

    model_config = with_rules(
        cel(
            "has(self.configMapRef) && !has(self.path)",
            "a cluster can't read your disk; put the text in spec.files, or give a configMapRef",
        )
    )

    config_map_ref: Reference | None = None
    """A ConfigMap whose keys are file names. `isotune run` looks for it in the manifest's file."""
    path: Annotated[str, Field(min_length=1, max_length=1024)] | None = None
    """A glob of files beside the manifest, for `isotune run` and `isotune submit`."""

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if (self.config_map_ref is None) == (self.path is None):
            raise ValueError("give exactly one of configMapRef and path")
        return self


def stays_inside(name: str) -> bool:
    parts = name.split("/")
    plain = not {"", ".", ".."} & set(parts) and name.isprintable()
    return plain and len(name.encode()) <= _LONGEST_NAME


def check_names(files: dict[str, str]) -> dict[str, str]:
    for name in files:
        if not stays_inside(name):
            raise ValueError(f"{name!r} must be a relative path without . or .., such as ops/a.py")
        if folder := next((p for p in PurePosixPath(name).parents if str(p) in files), None):
            raise ValueError(f"{str(folder)!r} can't be both a file and a folder; rename one")
    return files


def check_size(field: str, *sources: Mapping[str, str]) -> None:
    """Called as files are added, since a small gzip file can stand for a very large one."""
    if sum(len(text) for source in sources for text in source.values()) > LARGEST_FILES:
        raise FieldError(field, f"the run's files exceed {LARGEST_FILES >> 20} MiB; leave some out")


def as_text(content: bytes, most: int = LARGEST_FILES) -> str:
    """A run's files are text, so a gzipped one is kept unzipped, under the same name."""
    if len(content) > most:
        raise TooLarge(f"is larger than {most >> 20} MiB; shorten it")
    try:
        content = unzipped(io.BytesIO(content)).read(most + 1)
    except (OSError, EOFError, zlib.error):
        raise ValueError("is a damaged gzip file; copy it again") from None
    if len(content) > most:
        raise TooLarge(f"unzips to more than {most >> 20} MiB; shorten it")
    return decoded(content).replace("\r\n", "\n")


def config_map_files(
    field: str, config_map: Mapping[str, Any], room: int | None = None
) -> dict[str, str]:
    """Given `room`, it raises `TooLarge` and does not unzip more than that."""
    text, binary = (config_map.get(part, {}) for part in ("data", "binaryData"))
    for part in (text, binary):
        if not isinstance(part, dict) or not all(isinstance(each, str) for each in part.values()):
            raise FieldError(field, "the ConfigMap's data must map names to text")
    # `kubectl create configmap --from-file` keeps what Windows adds, and `as_text` does not.
    files = {name: without_bom(each).replace("\r\n", "\n") for name, each in text.items()}
    for name, content in binary.items():
        try:
            most = LARGEST_FILES if room is None else room - sum(map(len, files.values()))
            files[name] = as_text(base64.b64decode(content), most)
        except ValueError as error:
            if room is not None and isinstance(error, TooLarge):
                raise
            raise FieldError(field, f"{name} {error}") from None
        check_size(field, files)
    return files


def gather(inline: Mapping[str, str], sources: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """`files`, joined with what each entry of `filesFrom` holds."""
    files = dict(inline)
    for index, source in enumerate(sources):
        try:
            for name, text in source.items():
                if files.setdefault(name, text) != text:
                    raise ValueError(f"{name!r} is given twice, with different text; keep one")
            check_names(files)
        except ValueError as error:
            raise FieldError(f"spec.filesFrom[{index}]", str(error)) from None
        check_size(f"spec.filesFrom[{index}]", files)
    return files
