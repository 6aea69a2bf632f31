"""Makes a run's `Provenance` here. It runs none of the run's code, and opens no device."""

import itertools
import os
import pkgutil
import platform
import re
from collections.abc import Iterator, Sequence

from isotune.protocol.messages import Definition
from isotune.protocol.provenance import Provenance
from isotune.protocol.warning_codes import CodedWarning, WarningCode
from isotune.schema.expressions import fill_in, template_names
from isotune.schema.includes import include_folders
from isotune.schema.space import Space
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import Unavailable
from isotune_runner.provenance import compilers, headers, modules
from isotune_runner.provenance.digests import Digests
from isotune_runner.provenance.programs import Programs, after, output_of, words_of

_MOST_FORMS = 256
# Options by which a compiler reads files that nothing here follows.
_READS_MORE = re.compile(
    r"-(?:B|T|fprofile-(?:instr-|sample-)?use|fauto-profile|fplugin|-?specs|-sysroot|isysroot|iprefix)"
    r"|-Wl,(?!-rpath|-L).*/|-Xlinker"
)
_PRINT_PATH = "import sys; print(*sys.path, sep='\\n')"


class Record:
    def __init__(self, definition: Definition, device: DeviceInfo) -> None:
        self._is_built = definition.workload.chosen.is_built
        self._digests = Digests(whole=self._is_built)
        self.provenance = Provenance()
        if not definition.workload.chosen.is_recorded:
            tools = _trace(definition, device, self._digests)
            files = {_printable(path): each for path, each in self._digests.by_path.items()}
            tools = {name: _printable(each) for name, each in tools.items()}
            self.provenance = Provenance(tools=tools, files=files, driver=device.driver or None)

    @property
    def knows_every_include(self) -> bool:
        return not (self._is_built and self._digests.may_be_incomplete)

    def stamps(self) -> dict[str, object]:
        """Of the files that a user may edit, as they were when they were read."""
        return self._digests.stamps()

    def warnings(self) -> list[CodedWarning]:
        """Raises `Unavailable` if builds have lost a file. A command may remove its own."""
        changed = self._digests.changed()
        if self._is_built and (gone := [each for each in changed if not os.access(each, os.R_OK)]):
            raise Unavailable(f"{_printable(gone[0])} has gone since the run began; put it back")
        return [
            CodedWarning(
                f"{_printable(path)} changed while the run went on, so its trials may be of "
                "different programs. Start a new run (--fresh), and leave that file alone.",
                WarningCode.FILE_CHANGED,
            )
            for path in changed
        ]


def _trace(definition: Definition, device: DeviceInfo, digests: Digests) -> dict[str, str]:
    """Adds the files to `digests`, and returns the tools."""
    workload, files = definition.workload.chosen, definition.files
    line = _lines(workload.command_line(), definition.named_space())
    tools, given = modules.installed(workload.libraries), [*line] if workload.is_built else []
    if lister := workload.data_files():
        tools |= modules.installed(["onnx"])
        for path in pkgutil.resolve_name(lister)(workload):
            digests.add_whole(str(path))
    if workload.is_built and device.traits.compiler:
        compiler: compilers.Compiler = pkgutil.resolve_name(device.traits.compiler)(line)
        tools, line = tools | compiler.versions, [*compiler.words, *line]
    elif not workload.is_built:
        tools |= compilers.of_a_program()

    programs = Programs(digests, {**files})
    # An argument may be a path with spaces in it, or a whole script for a shell.
    programs.follow([word for each in line for word in dict.fromkeys([each, *words_of(each)])])
    programs.follow([f"./{name}" for name in files if name.endswith(".py")])

    if (scripts := [*programs.python.items()]) or programs.interpreters:
        scripts += [("", f"import {word}.__main__") for word in after("-m", programs.words)]
        scripts += [("", text) for text in after("-c", line)]
        roots = [*map(os.path.dirname, programs.python), *_roots(programs.interpreters)]
        versions, paths = modules.follow(scripts, roots, digests)
        tools |= versions
        programs.follow(paths)
    if not workload.prints_metrics and programs.python:
        tools["python"] = platform.python_version()

    values = [each for p in definition.named_space().parameters for each in p.values or ()]
    sources = headers.sources_named(" ".join(map(str, [*programs.words, *values])))
    forced = [*after("-include", line), *after("-imacros", line), *after("--pre-include", line)]
    folders = include_folders(line) + include_folders(programs.words) + programs.folders
    inputs = [each for each in given if os.path.isabs(each) and os.path.isfile(each)]
    digests.may_be_incomplete |= any(_READS_MORE.match(each) for each in given)
    headers.follow(files.values(), [*sources, *forced, *inputs], [*dict.fromkeys(folders)], digests)
    return tools


def _lines(templates: Sequence[str], space: Space) -> list[str]:
    """The command line over and over, until each argument has been all that it can be."""
    forms = [[*itertools.islice(_filled(each, space), _MOST_FORMS)] for each in templates]
    return [each[at % len(each)] for at in range(max(map(len, forms), default=0)) for each in forms]


def _filled(template: str, space: Space) -> Iterator[str]:
    choices: dict[str, list[object]] = {name: [0] for name in sorted(template_names(template))}
    for each in space.parameters:
        # A number leads to a file only as part of a path.
        is_text = any(isinstance(value, str) for value in each.values or ())
        if each.name in choices and (is_text or re.search(rf"/\S*{{{each.name}}}", template)):
            choices[each.name] = [*map(each.value, range(min(each.count() or 1, _MOST_FORMS)))]
    for values in itertools.product(*choices.values()):
        yield fill_in(template, dict(zip(choices, values, strict=True)))


def _roots(interpreters: Sequence[str]) -> list[str]:
    """A command's Python may be of another environment than the runner's."""
    printed = [output_of(each, "-c", _PRINT_PATH) for each in interpreters]
    return "".join(printed).splitlines() or modules.search_path()


def _printable(text: str) -> str:
    """JSON can't hold what Python makes of bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
