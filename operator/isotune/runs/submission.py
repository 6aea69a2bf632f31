"""Applies a manifest to a cluster, with the files beside it, and follows its runs."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from isotune.manifest.documents import DocumentError, read_documents
from isotune.manifest.parsing import Manifest, ManifestError, parse_manifests
from isotune.runs.cluster_target import ClusterTarget, Object
from isotune.runs.errors import FAILED, INTERRUPTED, BadManifest, CommandError
from isotune.runs.manifests import read_source
from isotune.runs.progress import Progress
from isotune.schema.files import config_map_files
from isotune.schema.names import KIND
from isotune.schema.run import TuningRun

# etcd takes 1.5 MiB. The rest is for the status, and the server's record of who set each field.
_LARGEST_RUN = 1400 * 1024
_OWN_METADATA = ("name", "generateName", "labels", "annotations")


@dataclass(frozen=True)
class Submission:
    config_maps: list[Object]
    runs: list[Object]


class Submitted(NamedTuple):
    cluster: ClusterTarget
    run: TuningRun
    manifest: Manifest


def submit(
    file: str, namespace: str | None, context: str | None, progress: Progress
) -> list[Submitted]:
    content, source, folder = read_source(file)
    try:
        documents = [each.data for each in read_documents(content)]
    except DocumentError as error:
        where = f"{source}:{error.line}" if error.line else source
        raise BadManifest.at(where, str(error)) from None
    cluster = ClusterTarget(_namespace(documents, namespace), context)
    elsewhere = {name: cluster.config_map(name) for name in _absent_config_maps(documents)}
    if missing := [name for name, found in elsewhere.items() if found is None]:
        raise BadManifest.at(
            source,
            f"spec.filesFrom: there is no ConfigMap {missing[0]} in this file or in the "
            f"namespace {cluster.namespace}; add it to one of them",
        )
    try:
        manifests = parse_manifests(content, source, folder, elsewhere)
    except ManifestError as error:
        raise BadManifest(str(error), error.causes) from None
    for kind in dict.fromkeys(str(each["kind"]) for each in documents):
        if kind not in (KIND, "ConfigMap"):
            progress.say(f"Note: the {kind} in this file is left out; apply it with kubectl")
    for manifest in manifests:
        for advice in manifest.only_here:
            if not manifest.run.spec.workload.chosen.is_built:
                raise BadManifest.at(source, advice)
            # An include may stand under a condition that never holds.
            progress.say(f"Warning: {advice}")
    runs = _apply(cluster, prepare(documents, manifests, elsewhere), progress)
    return [Submitted(cluster, *each) for each in zip(runs, manifests, strict=True)]


def prepare(
    documents: list[Any], manifests: list[Manifest], elsewhere: dict[str, Any]
) -> Submission:
    config_maps = [_bare(each) for each in documents if each["kind"] == "ConfigMap"]
    known = elsewhere | {each["metadata"].get("name"): each for each in config_maps}
    written = [_bare(each) for each in documents if each["kind"] == KIND]
    runs = [_inlined(*pair, known) for pair in zip(written, manifests, strict=True)]
    return Submission(config_maps, runs)


def _bare(document: Object) -> Object:
    """Without what a server has written into it."""
    given = document.get("metadata")
    metadata = given if isinstance(given, dict) else {}
    kept = {field: value for field, value in document.items() if field != "status"}
    return kept | {"metadata": {key: metadata[key] for key in _OWN_METADATA if key in metadata}}


def _inlined(written: Object, manifest: Manifest, config_maps: dict[str, Any]) -> Object:
    spec = manifest.run.spec
    names = [source.config_map_ref.name for source in spec.files_from if source.config_map_ref]
    held = {file for name in names for file in config_map_files("", config_maps[name])}
    files = spec.files | {name: text for name, text in manifest.files.items() if name not in held}
    parts = {"files": files, "filesFrom": [{"configMapRef": {"name": name}} for name in names]}
    rest = {field: value for field, value in written["spec"].items() if field not in parts}
    run = written | {"spec": rest | {field: value for field, value in parts.items() if value}}
    if files and (size := len(json.dumps(run, ensure_ascii=False).encode())) > _LARGEST_RUN:
        largest = max(files, key=lambda name: len(files[name]))
        raise CommandError(
            f"{manifest.run.metadata.name}: spec.files: with its files the run has "
            f"{size // 1024} KiB, and a cluster takes {_LARGEST_RUN // 1024}. Put {largest}, which "
            "may be gzipped, in a ConfigMap (kubectl create configmap --from-file), and name that "
            "in spec.filesFrom"
        )
    return run


def _namespace(documents: list[Any], asked: str | None) -> str | None:
    named = {asked} if asked else set()
    for document in documents:
        match document:
            case {"kind": "TuningRun" | "ConfigMap", "metadata": {"namespace": str(name)}} if name:
                named.add(name)
    if len(named) > 1:
        both = " and ".join(sorted(named))
        raise CommandError(f"metadata.namespace: {both} are both given; submit to one at a time")
    return next(iter(named), None)


def _absent_config_maps(documents: list[Any]) -> list[str]:
    wanted, present = [], set()
    for document in documents:
        match document:
            case {"kind": "ConfigMap", "metadata": {"name": str(name)}}:
                present.add(name)
            case {"kind": "TuningRun", "spec": {"filesFrom": list(sources)}}:
                for source in sources:
                    match source:
                        case {"configMapRef": {"name": str(name)}} if name:
                            wanted.append(name)
    return [name for name in dict.fromkeys(wanted) if name not in present]


def _apply(cluster: ClusterTarget, submission: Submission, progress: Progress) -> list[TuningRun]:
    # So that one refusal leaves everything as it was.
    for each in (*submission.config_maps, *submission.runs):
        cluster.apply(each, dry_run=True)
    for each in submission.config_maps:
        cluster.apply(each)
    runs = []
    for each in submission.runs:
        run, is_new = cluster.apply_run(each)
        verb = "Created" if is_new else "Applied to the existing run"
        progress.say(f"{verb} {run.metadata.name} in the namespace {cluster.namespace}.")
        if run.spec.files_from and not is_new:
            progress.say("Note: it keeps its first copy of each ConfigMap; an edit needs a new run")
        runs.append(run)
    return runs


def follow(
    cluster: ClusterTarget, submitted: TuningRun, progress: Progress, space_size: int | None = None
) -> TuningRun:
    """Returns the run once it has ended."""
    name = submitted.metadata.name
    # A run that is applied again still has the status of its earlier spec.
    unseen = submitted.model_copy(update={"status": None})
    try:
        with progress.watch(unseen, space_size, is_local=False) as watcher:
            for run in cluster.changes(submitted):
                status = run.status
                if not status:
                    continue
                if status.observed_generation == run.metadata.generation:
                    if status.phase in ("Succeeded", "Failed"):
                        return run
                    watcher.on_status(run)
                elif stored := status.condition("Stored"):
                    # Without the ledger, the status never catches up with the spec.
                    stale = status.model_copy(update={"phase": "Pending", "conditions": [stored]})
                    watcher.on_status(run.model_copy(update={"status": stale}))
    except KeyboardInterrupt:
        raise CommandError(
            f"Stopped watching. {name} goes on in the cluster.", INTERRUPTED
        ) from None
    raise CommandError(f"{name} was deleted before its end.", FAILED)
