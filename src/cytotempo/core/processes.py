"""Share out work that threads cannot speed up, as it is all Python, among copies of the command's process."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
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
def _pool(tasks: Sequence[Callable[[], Any]], copies: int) -> Iterator[ProcessPoolExecutor]:
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(copies, multiprocessing.get_context("fork"), _begin, (tasks,))
    try:
        yield pool
    finally:
        with suppress(RuntimeError):  # the pool's thread could not start
            pool.shutdown(cancel_futures=True)
        # A pool that only half started leaves its copies, and at its exit the command would wait for them for ever.
        for copy in set(multiprocessing.active_children()) - others:
            copy.kill()
            copy.join()


@contextmanager
def started(tasks: Sequence[Callable[[], Value]], description: str, unit: str) -> Iterator[Iterator[Value]]:
    """Begin tasks that only compute a value from what is in memory. The block goes on, and gets the values in order.

    Only a command on Linux forks: that is not safe on other systems, in a user's session, or among working threads.
    """
    may_fork = owns_process.get() and sys.platform == "linux" and threading.current_thread() is threading.main_thread()
    copies = min(n_threads(), len(tasks), _MOST_COPIES)
    from_copies: Iterator[Value] = iter(())

    def values() -> Iterator[Value]:
        n_done = 0
        with progress(description, len(tasks), unit) as advance:
            with suppress(BrokenExecutor):  # a copy was killed, as for lack of memory, so the command does the rest
                for value in from_copies:
                    n_done += 1
                    advance()
                    yield value
            for task in tasks[n_done:]:
                value = task()
                advance()
                yield value

    with ExitStack() as stack:
        if may_fork and copies > 1:
            # There may be no room for another process or thread, or no shared memory for the pool's locks.
            with suppress(OSError, RuntimeError):
                from_copies = stack.enter_context(_pool(tasks, copies)).map(_run, range(len(tasks)))
        yield values()
