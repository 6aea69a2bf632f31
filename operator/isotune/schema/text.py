"""The one place where users' bytes become text."""

import gzip
import io
import json
import re
from typing import IO

_HEAD = 4096
# What is left of a file that ends within a number, a word or a text, and a crash's zeros.
_LAST_TOKEN = re.compile(r'("[^"\n]*|[-+.\w\\]*)[\s\0]*')
_LONE_SURROGATE = re.compile(r"(?i)\\ud[89ab]..\\ud[c-f]..|\\\\|(\\ud[89a-f]..)")


class NotText(ValueError):
    def __init__(self, line: int) -> None:
        super().__init__(f"is not UTF-8 text at line {line}; save it as UTF-8")
        self.line = line


def unzipped(file: IO[bytes]) -> IO[bytes] | gzip.GzipFile:
    """By its content, whatever its name. xopen does the same, but takes 16 ms of CPU to import."""
    return gzip.GzipFile(fileobj=file) if _head(file).startswith(b"\x1f\x8b") else file


def open_text(file: IO[bytes] | gzip.GzipFile, errors: str = "strict") -> io.TextIOWrapper:
    """`detect_encoding` goes only by a byte-order mark or zeros, so it can't mistake UTF-8."""
    return io.TextIOWrapper(file, json.detect_encoding(_head(file)), errors, newline="")


def _head(file: IO[bytes] | gzip.GzipFile) -> bytes:
    head = file.read(_HEAD)
    file.seek(0)
    # Zeros at the end are a crash's.
    return head.rstrip(b"\0")


def decoded(content: bytes, *, is_json: bool = False) -> str:
    """Raises `NotText`. With `is_json`, it takes all that `json.loads` takes."""
    file = open_text(io.BytesIO(content), "surrogatepass" if is_json else "strict")
    # With no byte-order mark, UTF-16 or UTF-32 can't be told from an array of numbers.
    if file.encoding.endswith(("-le", "-be")) and not is_json:
        raise NotText(1)
    try:
        text = file.read()
    except UnicodeDecodeError as error:
        raise NotText(error.object.count(b"\n", 0, error.start) + 1) from None
    if (zero := text.rstrip("\0").find("\0")) >= 0:
        raise NotText(text.count("\n", 0, zero) + 1)
    return text


def without_bom(text: str) -> str:
    """For a file that arrives as text, in a ConfigMap or `spec.files`, with its mark still on."""
    return text.removeprefix("\ufeff")


def without_lone_surrogates(source: str) -> str:
    """In JSON, each escape of half a character becomes U+FFFD, as in Go. Nothing can store one."""
    return _LONE_SURROGATE.sub(lambda found: "\ufffd" if found[1] else found[0], source)


def json_fault(error: Exception, advice: str) -> str:
    """The end of a sentence about the file."""
    if isinstance(error, NotText):
        return str(error)
    if isinstance(error, json.JSONDecodeError) and _is_at_the_end(error):
        return f"is not JSON, since it is cut short at line {error.lineno}; copy or write it again"
    return f"is not JSON ({error}); {advice}"


def _is_at_the_end(error: json.JSONDecodeError) -> bool:
    is_unfinished = error.pos > 0 and error.msg != "Extra data"
    return is_unfinished and _LAST_TOKEN.fullmatch(error.doc, error.pos) is not None
