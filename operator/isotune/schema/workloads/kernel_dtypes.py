"""The types of a kernel's arguments, as a manifest writes them."""

import re
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, WithJsonSchema

Dtype = Literal[
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
    "float8_e4m3b11fnuz",
    "float8_e4m3",
    "float8_e3m4",
    "float8_e8m0fnu",
]
DTYPES: tuple[Dtype, ...] = get_args(Dtype)
_PARAMETER = r"^\{([A-Za-z_][A-Za-z0-9_]*)\}$"


def parameter_in(dtype: str | None) -> str | None:
    named = re.fullmatch(_PARAMETER, dtype or "")
    return named[1] if named else None


def complex_literal(value: object) -> complex | None:
    """From text such as 1-2j. Python would also take the name j for one."""
    if not isinstance(value, str) or not re.search(r"[\d.]j", value):
        return None
    try:
        return complex(value.replace(" ", ""))
    except ValueError:
        return None


def _known(dtype: str) -> str:
    if dtype not in DTYPES and not parameter_in(dtype):
        raise ValueError(
            f'must be one of {", ".join(DTYPES)} or "{{PARAMETER}}", not {dtype!r:.60}'
        )
    return dtype


GivenDtype = Annotated[
    str,
    AfterValidator(_known),
    WithJsonSchema({"type": "string", "oneOf": [{"enum": [*DTYPES]}, {"pattern": _PARAMETER}]}),
]
