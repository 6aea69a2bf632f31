"""Splits a file into documents as kubectl does, and parses each, YAML or JSON, into events."""

import json
import re
from collections.abc import Iterator

import yaml

from isotune.schema.text import without_lone_surrogates

Events = Iterator[tuple[yaml.Event, int]]
"""The events of one value, each with its line."""

DEEPEST = 64
TOO_DEEP = f"is nested too deeply; keep to {DEEPEST} levels"

# kubectl's parser is a port of libyaml. PyYAML's own refuses a tab between words.
_PARSER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_SEPARATOR = re.compile(r"^---(.*)\n", re.MULTILINE)
_FORBIDDEN = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_JSON_SPACE = re.compile(r"[ \t\r\n]*")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{}\n]|[-+.\w]+')
_JSON_BRACKETS: dict[str, yaml.Event] = {
    "{": yaml.MappingStartEvent(None, None, True),
    "}": yaml.MappingEndEvent(),
    "[": yaml.SequenceStartEvent(None, None, True),
    "]": yaml.SequenceEndEvent(),
}
# What the line at fault, or the one before it, holds, and the remedy.
_SLIPS = (
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"\xa0", "replace the no-break spaces with plain ones"),
    (r"^\s*```", "remove the Markdown fence"),
    (r"^\s*//", "remove the // comment"),
    (r"\ufeff", "remove the byte-order mark from this line"),
    (r"^%", "remove this directive, which kubectl refuses"),
    (r"\{\{", "fill in the template first, or put the value in quotes"),
)


class DocumentError(Exception):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def split(text: str) -> Iterator[Events]:
    # kubectl reads line by line, so a block of text at the very end has its line break too.
    text = text.replace("\r\n", "\n").removesuffix("\n") + "\n"
    line = 1
    parts = _SEPARATOR.split(text)
    for part, after in zip(parts[::2], [*parts[1::2], ""], strict=True):
        if line == 1 and (values := _json_values(part)):
            for value in values:
                yield _json_events(value, line)
                line += value.count("\n")
        else:
            yield _yaml_events(part, line)
            line += part.count("\n")
        if after.strip()[:1] not in ("", "#"):
            raise DocumentError("kubectl takes only a comment after ---; start a new line", line)
        line += 1


def _json_values(text: str) -> list[str]:
    """The objects, one after another, that make up `text`. No list if it is not JSON."""
    values, start, decoder = [], 0, json.JSONDecoder()
    while start < len(text):
        opening = _after_space(text, start)
        if not text.startswith("{", opening):
            return []
        try:
            end = _after_space(text, decoder.raw_decode(text, opening)[1])
        except (ValueError, RecursionError):
            return []
        values.append(text[start:end])
        start = end
    return values


def _after_space(text: str, position: int) -> int:
    space = _JSON_SPACE.match(text, position)
    return space.end() if space else position


def _json_events(text: str, line: int) -> Events:
    """`text` is valid JSON, which a YAML parser would misread here and there."""
    for match in _JSON_TOKEN.finditer(text):
        if (token := match[0]) == "\n":
            line += 1
        elif token in _JSON_BRACKETS:
            yield _JSON_BRACKETS[token], line
        elif token.startswith('"'):
            value = json.loads(without_lone_surrogates(token))
            yield yaml.ScalarEvent(None, None, (False, True), value, style='"'), line
        else:
            yield yaml.ScalarEvent(None, None, (True, False), token), line


def _yaml_events(text: str, first: int) -> Events:
    if found := _FORBIDDEN.search(text):
        message = f"holds the character {found[0]!r}, which YAML forbids; remove it"
        raise DocumentError(message, first + text.count("\n", 0, found.start()))
    started, brackets = False, 0
    try:
        for event in yaml.parse(text, _PARSER):
            line = first + (event.start_mark.line if event.start_mark else 0)
            if isinstance(event, yaml.DocumentStartEvent):
                if started:
                    raise DocumentError("kubectl would miss this document; end lines with LF", line)
                started = True
            elif isinstance(event, yaml.CollectionStartEvent):
                brackets += bool(event.flow_style)
            elif isinstance(event, yaml.CollectionEndEvent):
                brackets = max(brackets - 1, 0)
            elif brackets and "?" in _unquoted(event):
                raise DocumentError("kubectl refuses ? within brackets; use quotes", line)
            if isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent):
                yield event, line
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text.splitlines(), first) from None


def _unquoted(event: yaml.Event) -> str:
    return str(event.value) if isinstance(event, yaml.ScalarEvent) and not event.style else ""


def _explained(error: yaml.MarkedYAMLError, lines: list[str], first: int) -> DocumentError:
    at = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    began = min(error.context_mark.line if error.context_mark else at, at)
    if "nesting depth" in str(error.problem):
        # libyaml looks ahead, so it may reach its own limit before we reach ours.
        return DocumentError(TOO_DEEP, first + at)
    message = f"not valid YAML: {error.problem}"
    if error.context and began != at:
        message += f" {error.context} that starts on line {first + began}"
    near = (lines[at], lines[max(at - 1, 0)])
    remedies = (remedy for line in near for pattern, remedy in _SLIPS if re.search(pattern, line))
    remedy = next(remedies, "check the indentation, quotes and brackets")
    return DocumentError(f"{message}; {remedy}", first + at)
