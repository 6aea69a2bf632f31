"""A `json` export that stands for a run's name. Its trials are read one at a time."""

import contextlib
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from isotune.protocol.messages import Definition
from isotune.runs.errors import CommandError
from isotune.schema.run import TuningRun
from isotune.schema.table import Table
from isotune.schema.text import open_text, unzipped
from isotune.schema.trial import Candidate, Trial

_CHUNK = 2**20
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_DECODER = json.JSONDecoder()


class ExportSource:
    def __init__(self, file: str) -> None:
        self._file, self._path = file, Path(file)
        with self._explained():
            # The file is read twice, which a pipe doesn't allow.
            self._piped = None if self._path.is_file() else self._path.read_bytes()
            fields = {name: value for name, value in self._fields() if name != "trials"}
            self._run = TuningRun.model_validate(fields, extra="ignore")
        self._definition, self._winner = fields.get("definition"), fields.get("winner")
        self._table, self._winners = fields.get("table"), fields.get("winners")

    def run(self, name: str) -> TuningRun:
        return self._run

    def trials(self, run: TuningRun) -> Iterator[Trial]:
        with self._explained():
            yield from (Trial.model_validate(v) for name, v in self._fields() if name == "trials")

    def candidates(self, run: TuningRun, after: int = 0) -> Iterator[Candidate]:
        if self._winners is not None:
            with self._explained():
                yield from map(Candidate.model_validate, self._winners)
        elif self._winner is None:
            if run.spec.workload.chosen.own_strategy:
                raise self._lacks("the winner's recipe")
            for trial in self.trials(run):
                if trial.number > after:
                    yield Candidate(key=trial.key, parameters=trial.parameters, number=trial.number)
        else:
            with self._explained():
                yield Candidate.model_validate(self._winner)

    def definition(self, run: TuningRun) -> Definition:
        if self._definition is not None:
            with self._explained():
                return Definition.model_validate(self._definition)
        # An export of an older release. Its spec may still have all the files.
        spec, devices = run.spec, run.status.devices if run.status else []
        if spec.files_from or not spec.files.keys() >= {*spec.named_files().values()}:
            raise self._lacks("the run's files")
        if not devices or devices[-1].is_recorded:
            raise self._lacks("the run's device")
        return Definition.of(spec, spec.files, devices[-1].kind)

    def table(self, run: TuningRun) -> Table:
        with self._explained():
            return Table.model_validate(self._table)

    def _lacks(self, what: str) -> CommandError:
        advice = "export the run again with this release of isotune, or give the run's name"
        return CommandError(f"{self._file} lacks {what}, which a build needs; {advice}")

    def _fields(self) -> Iterator[tuple[str, Any]]:
        """The top-level fields, with `trials` repeated for each trial."""
        with self._path.open("rb") if self._piped is None else io.BytesIO(self._piped) as file:
            reader = _Reader(open_text(unzipped(file)))
            for _ in reader.members("{", "}"):
                name = str(reader.value())
                reader.expect(":")
                for _ in reader.members("[", "]") if name == "trials" else [None]:
                    yield name, reader.value()
            reader.expect("")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        advice = "write one with isotune export NAME --format json"
        try:
            yield
        except UnicodeDecodeError:
            raise CommandError(
                f"{self._file} is not UTF-8 text; save it as UTF-8, or {advice}"
            ) from None
        except (ValueError, EOFError, RecursionError, zlib.error, gzip.BadGzipFile):
            raise CommandError(f"{self._file} is not a whole exported run; {advice}") from None
        except OSError as error:
            raise CommandError(f"can't read {self._file}: {error.strerror}") from None


class _Reader:
    """Steps through JSON's outer brackets, and leaves each value within them to `json`.

    ijson is no faster (1.0 s of CPU against 0.9 s for 20,000 trials), refuses integers from 2**63
    at that speed, and takes 250 MiB for a damaged file of 10,000 nested brackets.
    """

    def __init__(self, file: IO[str]) -> None:
        self._file, self._text, self._at = file, "", 0

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Pauses before each member, for the caller to read it."""
        self.expect(opening)
        if self._next() != closing:
            yield
        while self._next() != closing:
            self.expect(",")
            yield
        self.expect(closing)

    def value(self) -> Any:
        self._next()
        while True:
            try:
                found, self._at = _DECODER.raw_decode(self._text, self._at)
                return found
            except json.JSONDecodeError:
                if not self._read_more():
                    raise

    def expect(self, mark: str) -> None:
        if self._next() != mark:
            raise ValueError(f"expected {mark or 'the end'}")
        self._at += 1

    def _next(self) -> str:
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def _read_more(self) -> bool:
        rest = self._text[self._at :]
        # Doubling, so that a large value is parsed only a few times.
        more = self._file.read(max(_CHUNK, len(rest)))
        self._text, self._at = rest + more, 0
        return bool(more)
