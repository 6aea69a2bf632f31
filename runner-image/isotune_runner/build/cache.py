"""The build cache: what compilers have made, kept as data under a hash of all that went in.

A workload wraps each compile in `once`. A builder decides which cache that uses, if any.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter

from isotune.schema.trial import Outcome
from isotune_runner.errors import PASSING_FAULTS, CandidateError

_Built = TypeVar("_Built")

USUAL_LIMIT = 2**30
_NAME = re.compile("[0-9a-f]{64}")
_BUILT, _FAILED = b"B", b"F"
_BLOCK = 4096
# Entries are trimmed to leave this share of the limit free, and again once that has been written.
_SLACK = 1 / 8
_TALLY = "written"
# Triton quotes the source, and points at the fault.
_DIAGNOSTIC = re.compile(r"(:\d+|\(\d+\)): error|ptxas error|(?s:\bat \d+:\d+:\n.*\^\n)")
# These tell of the machine. Triton points at the source for any exception, too.
_DOUBTS = (
    *PASSING_FAULTS,
    *("memory", "internal", "No such file", "open source file", "denied"),
    *("MemoryError", "ImportError", "NotFoundError", "OSError", "PermissionError"),
    "RecursionError",
)


class NotCached(BaseException):
    """In place of compiling, if that is not allowed. No handler may take it for a failed build."""


@dataclass(frozen=True)
class BuildCache:
    folder: Path
    """Any number of runs may share it. No file in it is ever changed in place, or locked."""
    scope: str = ""
    """A digest of what all of a run's builds depend on: its tools, its files and its target."""
    locks: Path | None = None
    """The runner's own folder. Another run may be stopped, so none is ever waited for."""
    limit: int = USUAL_LIMIT
    stamps: Mapping[str, object] = field(default_factory=dict)
    """Of outside files, as they were when `scope` was taken. If one changes, it is not used."""

    def name(self, inputs: object) -> str:
        return hashlib.sha256(repr((self.scope, inputs)).encode()).hexdigest()

    def read(self, name: str) -> bytes | None:
        """A whole entry, with its checksum. None if it is absent or damaged."""
        with contextlib.suppress(OSError):
            if _is_sound(name, entry := (self.folder / name).read_bytes()):
                with contextlib.suppress(OSError):
                    os.utime(self.folder / name)
                return entry
        return None

    def write(self, name: str, entry: bytes) -> None:
        """Ignores a damaged entry. A full disk costs only the time to build it again."""
        if not _is_sound(name, entry) or len(entry) > _SLACK * self.limit:
            return
        draft = self.folder / f"draft-{secrets.token_hex(8)}"
        with contextlib.suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            try:
                self._make_room(len(entry))
                draft.write_bytes(entry)
                draft.replace(self.folder / name)
            finally:
                draft.unlink(missing_ok=True)

    def find(self, kind: type[_Built], inputs: object) -> _Built | None:
        """Raises a `CandidateError` that was kept."""
        entry = self.read(self.name(inputs))
        return None if entry is None else _opened(kind, entry)

    def keep(self, kind: Any, inputs: object, built: object) -> None:
        if isinstance(built, CandidateError):
            body = _FAILED + _codec(tuple[Outcome, str]).dump_json(((built.outcome, str(built)),))
        else:
            body = _BUILT + _codec(kind).dump_json((built,))
        self.write(name := self.name(inputs), _checksum(name, body) + body)

    def is_current(self) -> bool:
        return all(stamp(path) == before for path, before in self.stamps.items())

    @contextlib.contextmanager
    def in_use(self, *, may_compile: bool = True) -> Iterator["Use"]:
        token = _use.set(use := Use(self, may_compile))
        try:
            yield use
        finally:
            _use.reset(token)

    @contextlib.contextmanager
    def turn(self, name: str) -> Iterator[None]:
        """Another of the runner's builders may be making the same binary, for another problem."""
        with contextlib.ExitStack() as held:
            if self.locks:
                with contextlib.suppress(OSError):
                    lock = held.enter_context((self.locks / f"build-{name[:3]}").open("a"))
                    fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _make_room(self, size: int) -> None:
        """The tally has a byte for each block written, since appending needs no lock."""
        blocks = bytes(-(-size // _BLOCK))
        with (self.folder / _TALLY).open("ab", buffering=0) as tally:
            tally.write(blocks)
            if tally.tell() * _BLOCK <= _SLACK * self.limit:
                return
            tally.truncate(len(blocks))
        found, kept = [], 0
        for each in os.scandir(self.folder):
            with contextlib.suppress(FileNotFoundError):
                if _NAME.fullmatch(each.name) or each.name.startswith("draft-"):
                    found.append((each.stat().st_mtime_ns, each.stat().st_size, each.path))
        for _, length, path in sorted(found, reverse=True):
            if (kept := kept + -(-length // _BLOCK) * _BLOCK) > (1 - _SLACK) * self.limit:
                Path(path).unlink(missing_ok=True)


@dataclass
class Use:
    """What one build has asked of the cache."""

    cache: BuildCache
    may_compile: bool
    names: list[str] = field(default_factory=list)
    has_compiled: bool = False


_use: ContextVar[Use | None] = ContextVar("build cache", default=None)


def once(kind: Any, inputs: object, build: Callable[[], _Built]) -> _Built:
    """`kind` is the type that `build` returns. The `repr` of `inputs` must have all that it depends
    on besides the cache's scope."""
    if (use := _use.get()) is None:
        return build()
    cache = use.cache
    use.names.append(name := cache.name(inputs))
    with cache.turn(name) if use.may_compile else contextlib.nullcontext():
        found: _Built | None = cache.find(kind, inputs) if cache.is_current() else None
        if found is not None:
            return found
        if not use.may_compile:
            raise NotCached
        use.has_compiled = True
        try:
            built = build()
        except CandidateError as error:
            if _would_recur(str(error)) and cache.is_current():
                cache.keep(kind, inputs, error)
            raise
        if cache.is_current():
            cache.keep(kind, inputs, built)
        return built


def stamp(path: str) -> object:
    """Changes when the file does."""
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib raises for a name that is too long)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _would_recur(log: str) -> bool:
    """Only a compiler's verdict on the source. Any other failure may be the machine's."""
    return bool(_DIAGNOSTIC.search(log)) and not any(words in log for words in _DOUBTS)


def _checksum(name: str, body: bytes) -> bytes:
    return hashlib.sha256(name.encode() + body).digest()


def _is_sound(name: str, entry: bytes) -> bool:
    return bool(_NAME.fullmatch(name)) and entry[:32] == _checksum(name, entry[32:])


def _opened(kind: Any, entry: bytes) -> Any:
    if entry[32:33] == _FAILED:
        raise CandidateError(*_codec(tuple[Outcome, str]).validate_json(entry[33:])[0])
    return _codec(kind).validate_json(entry[33:])[0]


@functools.cache
def _codec(kind: Any) -> TypeAdapter[Any]:
    # Within a tuple, since a dataclass takes these settings only from what holds it.
    settings = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    return TypeAdapter(tuple[kind], config=settings)
