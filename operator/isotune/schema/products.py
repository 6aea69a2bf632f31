"""A GPU's product name, which drivers, node labels and people each spell in their own way."""

import re


def same_product(one: str, other: str) -> bool:
    return _bare(one) == _bare(other)


def product_pattern(name: str) -> str:
    """A regular expression, in RE2's syntax as in Python's, for the names of the same product."""
    return "[^a-z0-9]*".join(["(?i)^", *_bare(name), "$"])


def _bare(name: str) -> str:
    # A label can't hold brackets and the like, so feature discovery drops those too.
    return re.sub(r"[\W_]", "", name).casefold()
