"""Makes a manifest from a tuning problem in the T1 format."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from isotune.formats.manifest_yaml import manifest_yaml
from isotune.formats.t1.conversion import import_t1
from isotune.formats.t1.problem import T1Error
from isotune.manifest.documents import LARGEST_MANIFEST, DocumentError, read_documents
from isotune.manifest.validation_errors import location_of
from isotune.runs.errors import CommandError
from isotune.runs.manifests import read_source


def manifest_from_t1(file: str) -> tuple[str, Sequence[str]]:
    """The manifest's YAML, and the warnings."""
    content, source, _ = read_source(file)
    if len(content) > LARGEST_MANIFEST:
        size = f"{LARGEST_MANIFEST >> 20} MiB"
        raise CommandError(f"{source}: is larger than {size}; give a T1 problem, not its results")
    try:
        imported = import_t1(content, Path(file))
    except T1Error as error:
        raise CommandError(f"{source}{_line(content, error.field)}: {error}") from None
    return manifest_yaml(imported.manifest), imported.warnings


def _line(content: bytes, field: str) -> str:
    """`:N`, if the file has that field."""
    location = location_of(field)
    with suppress(DocumentError):
        for document in read_documents(content):
            if location and isinstance(document.data, dict) and location[0] in document.data:
                return f":{document.line(location)}"
    return ""
