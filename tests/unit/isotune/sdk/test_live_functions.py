import linecache
import threading

import pytest

import isotune
from isotune.sdk.live_functions import with_sources


def sent(cell):
    """The cell's `function`, as a runner would load it."""
    linecache.cache["<cell>"] = 0, None, cell.splitlines(True), "<cell>"
    exec(
        compile(cell, "<cell>", "exec"), scope := {"__name__": "__main__", "lock": threading.Lock()}
    )
    spec = with_sources({"spec": {"workload": {"python": {"function": scope["function"]}}}})["spec"]
    file, _, name = spec["workload"]["python"]["function"].partition(":")
    exec(spec["files"][file], loaded := {"__name__": "notebook"})
    return loaded[name]


@pytest.mark.parametrize(
    "cell",
    [
        "function = lambda x: x + 5",
        "other, function = (lambda x: 0), (lambda x: x + 5)",
        "import numpy as np\nSTEPS = np.arange(6)\ndef function(x): return x + STEPS.max()",
        "def make(step):\n    def inner(x): return x + step\n    return inner\nfunction = make(5)",
        "def function(x, n=5): return function(x + 1, n - 1) if n else x",
        "import functools\ndef add(x, y): return x + y\nfunction = functools.partial(add, 5)",
        "from functools import cache\n@cache\ndef n(): return 5\nfunction = lambda x: x + n()",
        "import xml.sax.saxutils\ndef function(x): return x + len(xml.sax.saxutils.escape('&'))",
        "from operator import add as p\nW = {0: lambda x: p(x, 5)}\nfunction = lambda x: W[0](x)",
    ],
)
def test_a_function_takes_along_what_it_uses(cell):
    assert sent(cell)(2) == 7


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("def function(x): return lock", "lock can't be sent"),
        ("function = eval('lambda x: x')", "has no source"),
        (
            "def f(): pass\ng = f\ndef f(): pass\ndef function(): return f, g",
            "two different things",
        ),
    ],
)
def test_what_cannot_go_is_named(cell, words):
    with pytest.raises(isotune.InputError, match=words):
        sent(cell)
