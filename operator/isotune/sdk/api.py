"""Starts runs, and reads them back."""

import contextlib
import math
import os
import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, cast, get_args

from isotune.ledger.engines import StorageError
from isotune.protocol.subcommands import FolderFormat
from isotune.results.screens import title
from isotune.runs.errors import BAD_INPUT, CommandError
from isotune.runs.sources import Source, open_source, table_of, winning_trials
from isotune.schema.reasons import Reason
from isotune.schema.run import TuningRun
from isotune.schema.status import Status
from isotune.schema.trial import Trial
from isotune.sdk.errors import Error, InputError, RunFailed, WaitTimeout
from isotune.sdk.function_manifest import function_manifest
from isotune.sdk.subprocess_call import ManifestInput, ask, call

_POLL_SECONDS = 1


@dataclass(frozen=True)
class _Place:
    """Where runs are kept."""

    cluster: bool = False
    namespace: str | None = None
    context: str | None = None

    @contextlib.contextmanager
    def open(self) -> Iterator[Source]:
        with (
            _our_errors(),
            contextlib.closing(open_source(self.cluster, self.namespace, self.context)) as it,
        ):
            yield it


class Run:
    """One run, here or in a cluster. `run`, `tune`, `submit` and `get` make these."""

    def __init__(self, seen: TuningRun, context: str | None = None) -> None:
        self._seen = seen
        self._place = _Place(False, seen.metadata.namespace, context)

    def __repr__(self) -> str:
        where = f" in {self.namespace}" if self.namespace else ""
        return f"<isotune.Run {self.name}{where}>"

    @property
    def name(self) -> str:
        """As commands take it. A local run's has its revision, as in `matmul@1`."""
        return title(self._seen, numbered=True)

    @property
    def namespace(self) -> str | None:
        """None for a local run."""
        return self._seen.metadata.namespace

    def status(self) -> Status:
        """How it is going now, and its best candidate."""
        with self._place.open() as source:
            self._refresh(source)
        return _public_status(self._seen)

    def records(self) -> list[dict[str, Any]]:
        """One flat record for each trial so far, as `pandas.DataFrame` takes them."""
        with self._place.open() as source:
            self._refresh(source)
            best = winning_trials(source, self._seen)
            return [_record(trial, best) for trial in source.trials(self._seen)]

    def table(self) -> list[dict[str, Any]]:
        """A row for each problem, as `isotune table -o json` prints them."""
        with self._place.open() as source:
            self._refresh(source)
            return list(table_of(source, self._seen).public_json()["rows"])

    def lookup(self, **problem: Any) -> dict[str, Any]:
        """The table's configuration for a size, which need not be one that was tuned or checked."""
        from isotune.runs.export_table import look_up

        with self._place.open() as source:
            self._refresh(source)
            return look_up(source, self._seen, problem)

    def install(self, kernel: Any) -> None:
        """Makes a Triton kernel of this process use the table, as `--format triton` does."""
        from isotune.runs.export_table import triton_module

        with self._place.open() as source:
            self._refresh(source)
            name, text = triton_module(source, self._seen)
        module: dict[str, Any] = {"__name__": name}
        exec(compile(text, f"<{name}>", "exec"), module)
        module["install"](kernel)

    def wait(self, timeout: float | None = None) -> Status:
        """Returns on success. Raises `RunFailed`, or `WaitTimeout` after so many seconds.

        Neither a time-out nor an interrupt stops the run.
        """
        if timeout is not None and not timeout >= 0:
            raise InputError(f"timeout: {timeout} is not 0 or more seconds; None waits for ever")
        until = math.inf if timeout is None else time.monotonic() + timeout
        self.status()
        try:
            with _our_errors():
                if not _has_ended(self._seen):
                    (self._watch if self.namespace else self._poll)(until)
        except TimeoutError:
            phase = _public_status(self._seen).phase
            raise WaitTimeout(f"{self.name} is still {phase} after {timeout} s") from None
        return _succeeded(self._seen)

    def export(
        self, out: str | os.PathLike[str], format: str | None = None, **settings: object
    ) -> Path:
        """Writes a file or a folder, as `isotune export` does. `settings` are its `--set`."""
        from isotune.runs import export, export_folder

        formats = (*export.FORMATS, *get_args(FolderFormat))
        if format is not None and format not in formats:
            raise InputError(f"format: there is no {format!r}; choose from {', '.join(formats)}")
        if settings and format not in ("vllm", "sglang"):
            raise InputError(f"{min(settings)}: is for the formats vllm and sglang; remove it")
        path, named = Path(out).expanduser().absolute(), {n: str(v) for n, v in settings.items()}
        with self._place.open() as source:
            self._refresh(source)
            if format in get_args(FolderFormat):
                export_folder.export_folder(
                    source, self.name, cast(FolderFormat, format), str(path), named
                )
            else:
                export.export(source, self.name, format, str(path))
        return path

    def report(self, out: str | os.PathLike[str] | None = None) -> Path:
        """Writes the HTML report, as `isotune report` does."""
        from isotune.runs.html_report import report

        path = Path(f"{title(self._seen)}.html" if out is None else out).expanduser().absolute()
        with self._place.open() as source:
            self._refresh(source)
            report(lambda: source, self.name, str(path))
        return path

    def compare(
        self,
        other: "Run | str | os.PathLike[str]",
        *,
        retime: bool = False,
        fail_if_slower: float | None = None,
        quiet: bool = False,
    ) -> dict[str, Any]:
        """Judges `other`, a run or an export's path, against this one. A limit of 0.05 is 5%.

        Returns what `isotune compare -o json` prints.
        """
        limit = fail_if_slower
        if limit is not None and not (isinstance(limit, int | float) and 0 <= limit < math.inf):
            raise InputError(f"fail_if_slower: {limit!r} is not a share; for 5%, give 0.05")
        if not isinstance(other, Run | str | os.PathLike):
            raise InputError("other: give a Run, or the path of an exported one")
        runs = [
            each._address()
            if isinstance(each, Run)
            else (str(Path(each).expanduser().absolute()), astuple(_Place()))
            for each in (self, other)
        ]
        return dict(ask("compare", "", b"", quiet=quiet, runs=runs, limit=limit, retime=retime))

    def _address(self) -> tuple[str, tuple[Any, ...]]:
        self.status()  # Another run may have taken its name.
        return self.name, astuple(self._place)

    def _refresh(self, source: Source) -> None:
        """An ended run may have been deleted, as by its TTL. The ledger keeps it a while."""
        try:
            found = source.run(self.name)
            if found.metadata.uid != self._seen.metadata.uid:
                raise CommandError(f"{self.name} was deleted, and another run has its name")
            self._seen = found
        except CommandError as stop:
            if stop.code != BAD_INPUT or not _has_ended(self._seen):
                raise

    def _poll(self, until: float) -> None:
        with self._place.open() as source:
            while not _has_ended(self._seen):
                if _public_status(self._seen).phase == "Suspended":
                    raise Error(f"{self.name} was interrupted; isotune.run resumes it")
                if (left := until - time.monotonic()) <= 0:
                    break
                time.sleep(min(left, _POLL_SECONDS))
                self._refresh(source)
        if not _has_ended(self._seen):
            raise TimeoutError

    def _watch(self, until: float) -> None:
        from isotune.runs.cluster_target import ClusterTarget

        with contextlib.closing(ClusterTarget(self.namespace, self._place.context)) as cluster:
            for state in cluster.changes(self._seen, until):
                self._seen = state
                if _has_ended(state):
                    return
        raise Error(f"{self.name} was deleted before its end")


def run(
    manifest: ManifestInput, *, fresh: bool = False, quiet: bool = False, cache: bool = True
) -> Run:
    """Tunes on this machine, as `isotune run` does, and returns once the run has succeeded.

    `manifest` is a path or a dict. An interrupt stops the run, and the same call resumes it.
    """
    ended = call("run", manifest, quiet=quiet, fresh=fresh, cache=cache)
    _succeeded(ended)
    return Run(ended)


def tune(
    function: Any,
    inputs: Any,
    *,
    kernel: Any = None,
    reference: Any = None,
    check: Any = None,
    baseline: Any = None,
    source: str | None = None,
    name: str | None = None,
    fresh: bool = False,
    quiet: bool = False,
    **spec: Any,
) -> Run:
    """Tunes a Python function, or a Triton kernel that it launches, as `run` does.

    Pass the functions themselves, or their names with their text as `source`. Other keywords are
    fields of the spec. `space` and `problems` may also be dicts of each name's values, `problems`
    a list of dicts, and `constraints` are the space's.
    """
    functions = {"function": function, "inputs": inputs, "kernel": kernel}
    functions |= {"reference": reference, "check": check, "baseline": baseline}
    return run(function_manifest(functions, source, name, spec), fresh=fresh, quiet=quiet)


def submit(
    manifest: ManifestInput, *, namespace: str | None = None, context: str | None = None
) -> Run:
    """Applies a path or a dict to the cluster, as `isotune submit` does, and returns at once."""
    applied = call("submit", manifest, quiet=False, namespace=namespace, context=context)
    return Run(applied, context)


def get(
    name: str, *, cluster: bool = False, namespace: str | None = None, context: str | None = None
) -> Run:
    """An earlier run. It is the cluster's if any of the keywords is given."""
    with _Place(cluster, namespace, context).open() as source:
        return Run(source.run(name), context)


def _record(trial: Trial, best: set[int]) -> dict[str, Any]:
    """`best` has the winners' numbers. Prefixes keep a parameter `value` apart from the trial's."""
    final = trial.finals
    parameters = {
        # A tuple, unlike a list, can be grouped by and counted.
        f"parameters.{name}": tuple(value) if isinstance(value, list) else value
        for name, value in trial.parameters.items()
    }
    return {
        "number": trial.number,
        "outcome": trial.outcome.value,
        "value": trial.value,
        "low": trial.low,
        "high": trial.high,
        **{f"problem.{name}": value for name, value in trial.problem.items()},
        **parameters,
        **{f"metrics.{name}": value for name, value in trial.metrics.items()},
        "finals.outcome": final.outcome.value if final else None,
        "finals.value": final.value if final else None,
        "best": trial.number in best,
        "sampleCount": len(trial.samples),
        "device": trial.device,
        "isolation.verdict": trial.isolation.verdict,
        "startedAt": trial.started_at,
        "finishedAt": trial.finished_at,
        "message": trial.message,
    }


def _has_ended(run: TuningRun) -> bool:
    """In a cluster, the status may still be that of the spec before a raised budget."""
    if not run.status or run.status.phase not in ("Succeeded", "Failed"):
        return False
    return run.status.observed_generation >= (run.metadata.generation or 0)


def _public_status(run: TuningRun) -> Status:
    """Without the key to the trials, which a saved notebook would show to its readers."""
    return (run.status or Status()).model_copy(update={"results": None})


def _succeeded(run: TuningRun) -> Status:
    status = _public_status(run)
    if status.phase == "Succeeded":
        return status
    failed = status.condition("Failed")
    if not failed or failed.status != "True":
        raise Error(f"{title(run)} was interrupted; the same call resumes it")
    if failed.reason == Reason.InvalidSpec.name:
        raise InputError(failed.message)
    error = RunFailed(f"{title(run)} failed. {failed.message}")
    error.status = status
    raise error


@contextlib.contextmanager
def _our_errors() -> Iterator[None]:
    try:
        yield
    except CommandError as stop:
        raise (InputError if stop.code == BAD_INPUT else Error)(str(stop)) from None
    except StorageError as error:
        raise Error(str(error)) from None
