"""What an exception in a user's code means, and how it is shown."""

import traceback
from pathlib import Path

from isotune import triton
from isotune.schema.trial import Outcome
from isotune_runner.measure.memory.error_messages import is_out_of_memory

_OURS = (str(Path(__file__).parents[2]), *triton.__path__, "<frozen importlib")
_FRAMES = 4
_LONGEST_HEADLINE, _LONGEST_END = 300, 3000
# By the names of Triton's and CuPy's classes, so that neither need be imported.
_OUTCOMES = {
    "CompilationError": Outcome.BUILD_FAILED,
    "PTXASError": Outcome.BUILD_FAILED,
    "CompileException": Outcome.BUILD_FAILED,
    "OutOfResources": Outcome.LAUNCH_FAILED,
}


def outcome_of(error: BaseException) -> Outcome:
    if is_out_of_memory(error):
        return Outcome.OUT_OF_MEMORY
    names = (kind.__name__ for kind in type(error).__mro__)
    return next((_OUTCOMES[name] for name in names if name in _OUTCOMES), Outcome.CRASHED)


def describe(error: BaseException) -> str:
    """One line, then the end of the traceback, without isotune's frames."""
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if not frame.filename.startswith(_OURS)]
    first_line = str(report).strip().partition("\n")[0]
    headline = f"{type(error).__name__}: {first_line}".removesuffix(": ")[:_LONGEST_HEADLINE]
    end = "".join([*traceback.format_list(frames[-_FRAMES:]), *report.format_exception_only()])
    return f"{headline}\n{end[-_LONGEST_END:].rstrip()}"


def describe_build(error: BaseException) -> str:
    """Triton quotes the source of each call that led to a fault, and names the fault last."""
    texts, cause = list[str](), error
    while cause and len(texts) < _FRAMES:
        texts.append(str(cause).strip() or type(cause).__name__)
        cause = cause.__cause__  # type: ignore[assignment]
    last = texts[-1].rpartition("^\n")[2].partition("\n")[0][:_LONGEST_HEADLINE]
    return f"{type(error).__name__}: {last}\n" + "\n".join(texts)[-_LONGEST_END:]
