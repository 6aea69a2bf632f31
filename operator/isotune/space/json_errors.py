"""Says why a file is not JSON."""

import json
import re

# What is left of a file that ends within a number, a word or a text, and a crash's zeros.
_LAST_TOKEN = re.compile(r'("[^"\n]*|[-+.\w\\]*)[\s\0]*')


def json_fault(error: Exception, advice: str) -> str:
    """The end of a sentence about the file."""
    if isinstance(error, UnicodeDecodeError):
        return "is not UTF-8 text; save it as UTF-8"
    if isinstance(error, json.JSONDecodeError) and _is_at_the_end(error):
        return f"is not JSON, since it is cut short at line {error.lineno}; copy or write it again"
    return f"is not JSON ({error}); {advice}"


def _is_at_the_end(error: json.JSONDecodeError) -> bool:
    is_unfinished = error.pos > 0 and error.msg != "Extra data"
    return is_unfinished and _LAST_TOKEN.fullmatch(error.doc, error.pos) is not None
