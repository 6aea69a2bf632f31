"""Reads the TuningRuns in a file, with the files that they need."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from isotune.manifest.documents import Document, DocumentError, read_documents
from isotune.manifest.validation_errors import Mistake, location_of, mistakes, strangers
from isotune.schema.files import (
    LARGEST_FILES,
    FileSource,
    as_text,
    check_size,
    config_map_files,
    gather,
    stays_inside,
)
from isotune.schema.model import FieldError
from isotune.schema.names import KIND
from isotune.schema.problems import ProblemSet
from isotune.schema.run import TuningRun
from isotune.schema.spec import Spec
from isotune.space.configurations import Configurations, space_of
from isotune.space.problem_set import problem_set
from isotune.space.problem_spaces import ProblemSpaces

# Kubernetes sets these, so a manifest from `kubectl get -o yaml` has them.
_SERVER_METADATA = ("uid", "generation", "creationTimestamp")


class ManifestError(Exception):
    """One line for each mistake, with its file, line and field."""

    def __init__(self, *placed: tuple[str, object]) -> None:
        super().__init__("\n".join(f"{place}: {cause}" for place, cause in placed))
        self.causes = [cause for _, cause in placed]


@dataclass(frozen=True)
class Manifest:
    run: TuningRun
    files: dict[str, str]
    space: Configurations | None = dataclasses.field(compare=False)
    """None where only a runner can tell. With problems, it is the first one's."""
    local_spec: Spec = dataclasses.field(compare=False)
    """The run's, with paths to the programs and headers that it uses where they lie."""
    only_here: list[str] = dataclasses.field(compare=False)
    """What a cluster would lack of those, and the remedy."""
    problems: ProblemSet | None = dataclasses.field(default=None, compare=False)

    @property
    def problem_count(self) -> int:
        return len(self.problems.problems) if self.problems else 1


def parse_manifests(
    content: bytes, source: str, folder: Path, elsewhere: Mapping[str, Any] = {}
) -> list[Manifest]:
    """`source` names the content in errors, and `folder` is where files beside it lie.

    `elsewhere` has ConfigMaps that the content lacks, by name.
    """
    try:
        documents = read_documents(content)
    except DocumentError as error:
        where = f"{source}:{error.line}" if error.line else source
        raise ManifestError((where, error)) from None

    config_maps = {**elsewhere, **_config_maps(documents)}
    manifests, errors = [], []
    named: dict[str, dict[str | None, int]] = {}
    for document in documents:
        if isinstance(document.data, dict) and _is_another_resource(document.data):
            continue
        found = _parse(document, folder, config_maps)
        if isinstance(found, Manifest):
            found = _repeated(document, found.run, named) or found
        if isinstance(found, Manifest):
            manifests.append(found)
        else:
            errors += [(f"{source}:{document.line(each.location)}", each) for each in found]
    if errors:
        raise ManifestError(*errors)
    if not manifests:
        raise ManifestError((source, f"holds no document with kind: {KIND}"))
    return manifests


def _repeated(
    document: Document, run: TuningRun, named: dict[str, dict[str | None, int]]
) -> list[Mistake]:
    """The later run would replace the earlier. `named` gathers lines, by name and namespace."""
    if "name" not in document.data["metadata"]:
        return []
    location, name, namespace = ("metadata", "name"), run.metadata.name, run.metadata.namespace
    lines = named.setdefault(name, {})
    for other, line in lines.items():
        # `submit` puts a run with no namespace in the one that the others name.
        if other == namespace or not (other and namespace):
            advice = f"{name} is also the name of the run on line {line}; rename one"
            return [Mistake(location, advice)]
    lines[namespace] = document.line(location)
    return []


def _is_another_resource(data: dict[str, object]) -> bool:
    ours = str(data.get("apiVersion")).startswith("isotune") or data.get("kind") == KIND
    return "kind" in data and not ours


def _config_maps(documents: list[Document]) -> dict[str, Any]:
    found = {}
    for document in documents:
        match document.data:
            case {"kind": "ConfigMap", "metadata": {"name": str(name)}}:
                found[name] = document.data
    return found


def _parse(
    document: Document, folder: Path, config_maps: Mapping[str, Any]
) -> Manifest | list[Mistake]:
    if not isinstance(document.data, dict):
        return [Mistake(("kind",), f"is required; a manifest is a mapping with kind: {KIND}")]
    data = {name: value for name, value in document.data.items() if name != "status"}
    if isinstance(metadata := data.get("metadata"), dict):
        data["metadata"] = {k: v for k, v in metadata.items() if k not in _SERVER_METADATA}
        if isinstance(prefix := metadata.get("generateName"), str):
            # A cluster adds an ending to it. Locally, runs of one name are told apart by revision.
            data["metadata"].setdefault("name", prefix.removesuffix("-"))
    found = strangers(data, document.dropped())
    try:
        run = TuningRun.model_validate(data, by_name=False)
        files = _files(run.spec, folder, config_maps)
        problems = problem_set(run.spec, files)
        space = _space(run.spec, problems, files)
        workload, only_here = run.spec.workload.beside(folder.resolve(), files)
        local_spec = run.spec.model_copy(update={"workload": workload})
        return found or Manifest(run, files, space, local_spec, only_here, problems)
    except ValidationError as error:
        return found + mistakes(error)
    except FieldError as error:
        return [*found, Mistake(location_of(error.field), str(error))]


def _space(spec: Spec, problems: ProblemSet | None, files: dict[str, str]) -> Configurations | None:
    if spec.workload.chosen.own_strategy or spec.space_is_found:
        return None
    if not problems:
        return space_of(spec.workload, spec.space, files)
    spaces = ProblemSpaces(problems, spec.workload, spec.space, files)
    first = spaces.of(spaces.first())
    assert first
    first.warnings, first.depends_on_device = spaces.whole.warnings, spaces.whole.depends_on_device
    return first


def _files(spec: Spec, folder: Path, config_maps: Mapping[str, Any]) -> dict[str, str]:
    sources = (
        _read_source(f"spec.filesFrom[{index}]", source, folder, config_maps)
        for index, source in enumerate(spec.files_from)
    )
    files = gather(spec.files, sources)
    for field, name in spec.named_files().items():
        if name not in files:
            if not (stays_inside(name) and (folder / name).is_file()):
                advice = f"{name} is not in spec.files, nor in or below the manifest's folder"
                raise FieldError(field, f"{advice}; put it in one of them")
            # A recording may be a link to anywhere, since no other file will pass for one.
            if not (spec.workload.chosen.is_recorded and field in spec.workload.named_files()):
                _check_link(field, folder / name, folder)
            files[name] = _read_text(field, folder / name)
            check_size(field, files)
    return files


def _read_source(
    field: str, source: FileSource, folder: Path, config_maps: Mapping[str, Any]
) -> dict[str, str]:
    if source.config_map_ref:
        name = source.config_map_ref.name
        if name not in config_maps:
            raise FieldError(field, f"this file holds no ConfigMap {name}; add it")
        return config_map_files(field, config_maps[name])
    pattern = (source.path or "").removeprefix("./")
    if not stays_inside(pattern):
        raise FieldError(field, "the path must stay in the manifest's folder, as in ops/*.py")
    try:
        paths = sorted(path for path in folder.glob(pattern) if path.is_file())
    except ValueError as error:
        raise FieldError(field, str(error)) from None
    if not paths:
        raise FieldError(field, f"no file beside the manifest matches {pattern}")
    files = {}
    for path in paths:
        _check_link(field, path, folder)
        files[path.relative_to(folder).as_posix()] = _read_text(field, path)
        check_size(field, files)
    return files


def _check_link(field: str, path: Path, folder: Path) -> None:
    """Else submitting a stranger's manifest could copy any of the user's files to a cluster."""
    if not path.resolve().is_relative_to(folder.resolve()):
        raise FieldError(field, f"{path} links to outside the manifest's folder; copy the file in")


def _read_text(field: str, path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILES + 1)
        if content.startswith(b"\x7fELF"):
            raise ValueError(
                "is compiled, and a run's files are text; leave it out. A local command may still "
                "start with it, as ./NAME, and a cluster needs it in runner.image or on a volume"
            )
        return as_text(content)
    except ValueError as error:
        raise FieldError(field, f"{path} {error}") from None
    except OSError as error:
        raise FieldError(field, f"can't read {path}: {error.strerror}") from None
