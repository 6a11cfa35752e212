"""Striate: a cellular neural network and an invariant object recogniser, in simulated hardware."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .public import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that a command loads only the modules that it needs."""
    return getattr(import_module(".public", __name__), name)


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
