"""Spare a command the imports that libraries make for features which it never uses."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Set by the command line. In a user's own Python session, libraries must keep every feature.
owns_process: ContextVar[bool] = ContextVar("owns_process", default=False)


@contextmanager
def without(package: str) -> Iterator[None]:
    """A library that is imported in this block takes `package` for not installed."""
    if not owns_process.get() or package in sys.modules:
        yield
        return
    sys.modules[package] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[package]


@contextmanager
def kept_for_good() -> Iterator[None]:
    """For a command's first imports: the collector never searches what exists at the end of the block."""
    if not owns_process.get():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
