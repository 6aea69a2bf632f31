"""Imports TVM and XGBoost as if the large packages that they would look for were absent.

A user's file can still import those afterwards.
"""

import importlib
import sys
from typing import Any


def import_tvm() -> None:
    """PyTorch takes seconds, and TVM would start its CUDA driver in the builders' parent."""
    _import("tvm", without="torch")


def import_xgboost() -> Any:
    return _import("xgboost", without="sklearn")


def _import(name: str, without: str) -> Any:
    if without in sys.modules:
        return importlib.import_module(name)
    sys.modules[without] = None  # type: ignore[assignment]
    try:
        return importlib.import_module(name)
    finally:
        del sys.modules[without]
