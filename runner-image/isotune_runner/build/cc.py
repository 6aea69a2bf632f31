"""The host's C compiler."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from isotune.schema.trial import Outcome
from isotune_runner.build.diagnostics import with_headline
from isotune_runner.errors import CandidateError, Unavailable, WorkloadError

_INPUT_SUFFIXES = {".c", ".cc", ".cpp", ".cxx", ".s", ".S", ".o", ".a"}

# Without -Bsymbolic, a call to a function of the library's own that shares its name with one
# already in the process, such as libc's `step`, would reach that one.
_FLAGS = ("-shared", "-fPIC", "-O2", "-I.", "-Wl,-Bsymbolic")
_LEGIBLE = ("-fdiagnostics-show-option", "-fmessage-length=0")
# Under -ffast-math, GCC before 13 links this file in. On loading it makes the whole process flush
# subnormal numbers to zero, for every later candidate too. With -B, ours is found first.
_FAST_MATH_START = "crtfastmath.o"

# Each has only one version in the C library, so it is the same function however it is linked.
_UNVERSIONED = (
    *("memset", "memmove", "posix_memalign", "free"),
    *("abort", "fputs", "fprintf", "stderr", "__fprintf_chk", "__stack_chk_fail"),
)
_WITHOUT_LIBC = (
    *("-nodefaultlibs", "-lgcc", "-Wl,-z,defs"),
    *(f"-Wl,--ignore-unresolved-symbol={each}" for each in _UNVERSIONED),
)


def compile_library(
    files: Mapping[str, bytes],
    options: Sequence[str] = (),
    only: str | None = None,
    read: Callable[[str], str] = str,
) -> bytes:
    """Compiles and links sources and objects into a shared library, with `$CC` or `cc`.

    Files of other kinds, such as headers, lie beside them, as do all others if `only` names one.
    `options` override our own. `read` gets the log, and returns what to show if the build failed.
    """
    return _compile(files, [*options, "-lm"], only, read)


def link_library(objects: Mapping[str, bytes]) -> bytes:
    """A linker spends two thirds of its time reading the C library, which few kernels need."""
    with contextlib.suppress(CandidateError, OSError):
        return _run_compiler(objects, _WITHOUT_LIBC, None)
    return compile_library(objects)


def compile_object(files: Mapping[str, bytes], options: Sequence[str], only: str) -> bytes:
    """To be linked later."""
    return _compile(files, [*options, "-c"], only)


def _compile(
    files: Mapping[str, bytes],
    options: Sequence[str],
    only: str | None,
    read: Callable[[str], str] = str,
) -> bytes:
    try:
        return _run_compiler(files, options, only, read)
    except (CandidateError, OSError):
        _require_a_working_compiler()
        raise


def _require_a_working_compiler() -> None:
    """Its assembler or linker may have gone, or the machine may have no room for them to run."""
    try:
        _run_compiler({"probe.c": b"int probe;"}, ["-lm"], None)
    except (CandidateError, OSError) as error:
        raise Unavailable(
            f"the C compiler fails even on a source of one line ({error!s:.400}); mend that, "
            "or name another in the variable CC"
        ) from None


def _run_compiler(
    files: Mapping[str, bytes],
    options: Sequence[str],
    only: str | None,
    read: Callable[[str], str] = str,
) -> bytes:
    compiler = compiler_command()
    names = [only] if only else [n for n in files if PurePosixPath(n).suffix in _INPUT_SUFFIXES]
    # The prefix keeps a name that starts with a hyphen from being read as an option.
    inputs = [f"./{name}" for name in names]
    with tempfile.TemporaryDirectory(prefix="isotune-cc-") as temporary:
        sources, library = Path(temporary, "sources"), Path(temporary, "library.so")
        _write(files, sources)
        Path(temporary, _FAST_MATH_START).write_text("/* A linker script that adds nothing. */")
        command = [*compiler, *_FLAGS, f"-B{temporary}", *inputs, *options, "-o", str(library)]
        done = subprocess.run(
            command if read is str else _with_warnings(command),
            cwd=sources,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        log = read(done.stdout.decode(errors="replace")).strip()
        if done.returncode != 0 or not library.exists():
            if done.returncode < 0:
                log += f"\n{compiler[0]} was killed ({signal.strsignal(-done.returncode)})"
            silent = f"{compiler[0]} wrote no library and exited with status {done.returncode}"
            raise CandidateError(Outcome.BUILD_FAILED, with_headline(log.strip()) or silent)
        return library.read_bytes()


def _with_warnings(command: list[str]) -> list[str]:
    """Whoever reads the log needs them, each with its name on one line. Nobody else sees them."""
    kept = [each for each in command if each not in ("-w", "--no-warnings")]
    return [*kept, *["-Wno-error"] * (kept != command), *_LEGIBLE]


def compiler_command() -> list[str]:
    try:
        name, *arguments = shlex.split(os.environ.get("CC", "")) or ["cc"]
    except ValueError as error:
        raise Unavailable(f"CC is not a command line ({error}); correct or unset it") from None
    found = shutil.which(name)
    if found is None:
        raise Unavailable(
            f"the C compiler {name!r} was not found; install one (`apt-get install gcc libc6-dev` "
            "on Debian or Ubuntu), or name yours in the variable CC"
        )
    return [str(Path(found).absolute()), *arguments]


def _write(files: Mapping[str, bytes], folder: Path) -> None:
    folder.mkdir()
    for name, content in files.items():
        relative = PurePosixPath(name)
        if relative.is_absolute() or ".." in relative.parts or not relative.parts:
            raise WorkloadError(f"files: {name!r} must be a relative path without '..'")
        path = folder / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
