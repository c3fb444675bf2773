"""Intrinsic image decomposition: albedo and shading, such that image = albedo × shading."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from .errors import IntrinsicError
from .system import vips_fork_handler  # noqa: F401

if TYPE_CHECKING:
    from .decomposition.decomposer import Decomposer, decompose
    from .decomposition.result import Decomposition
    from .decomposition.video_decomposer import VideoDecomposer

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads it as it loads

__version__ = "0.5.0"
__all__ = ["Decomposer", "Decomposition", "IntrinsicError", "VideoDecomposer", "decompose"]

_MODULES = {
    "Decomposer": "decomposition.decomposer",
    "decompose": "decomposition.decomposer",
    "Decomposition": "decomposition.result",
    "VideoDecomposer": "decomposition.video_decomposer",
}


if not TYPE_CHECKING:  # a type checker would take any misspelt name for an attribute

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)
