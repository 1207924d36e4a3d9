"""Share out work that threads cannot speed up, as it is all Python, among copies of the command's process."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from .imports import owns_process
from .log import progress
from .parallel import n_threads

Value = TypeVar("Value")

_MOST_COPIES = 4  # each takes memory, and the longest task leaves more of them nothing to gain
_inherited: list[Callable[[], Any]] = []


def _begin(tasks: Sequence[Callable[[], Any]]) -> None:
    _inherited.extend(tasks)
    sys.stderr = sys.__stderr__  # the progress display is the command's
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[multiprocessing.parent_process()], daemon=True).start()


def _end_with(command: Any) -> None:
    """The copies of a command that was killed would wait for ever, and hold the lock of its folder."""
    command.join()
    os._exit(1)


def _run(number: int) -> Any:
    return _inherited[number]()


@contextmanager
def started(tasks: Sequence[Callable[[], Value]], description: str, unit: str) -> Iterator[Iterator[Value]]:
    """Begin tasks that only compute a value from what is in memory. The block goes on, and gets the values in order.

    Only a command on Linux forks: that is not safe on other systems, in a user's session, or among working threads.
    """
    may_fork = owns_process.get() and sys.platform == "linux" and threading.current_thread() is threading.main_thread()
    copies = min(n_threads(), len(tasks), _MOST_COPIES)
    values: Iterator[Value] = (task() for task in tasks)

    def counted(values: Iterator[Value]) -> Iterator[Value]:
        with progress(description, len(tasks), unit) as advance:
            for value in values:
                advance()
                yield value

    with ExitStack() as stack:
        if may_fork and copies > 1:
            with suppress(OSError):  # a container may have no shared memory for the pool's locks
                pool = ProcessPoolExecutor(copies, multiprocessing.get_context("fork"), _begin, (tasks,))
                stack.callback(pool.shutdown, cancel_futures=True)
                values = pool.map(_run, range(len(tasks)))
        yield counted(values)
