"""A GPU's product name, which drivers, node labels and people each spell in their own way."""

import re


def same_product(one: str, other: str) -> bool:
    return _bare(one) == _bare(other)


def _bare(name: str) -> str:
    # A label can't hold brackets and the like, so feature discovery drops those too.
    return re.sub(r"[\W_]", "", name).casefold()
