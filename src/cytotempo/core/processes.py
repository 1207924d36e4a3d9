"""Share out work that threads cannot speed up, as it is all Python, among copies of the command's process."""

import logging
import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, Generic, NoReturn, TypeVar

from .imports import owns_process
from .log import progress
from .parallel import n_threads

Value = TypeVar("Value")

_MOST_COPIES = 3  # each takes memory, and the longest task leaves more of them nothing to gain
_MOST_QUEUED = 2048  # numbers of two bytes, which fill the smallest pipe


class SharedTasks(Generic[Value]):
    """Tasks that only compute a value from what is in memory. Each process takes the next that none has begun."""

    def __init__(self, tasks: Sequence[Callable[[], Value]], stack: ExitStack) -> None:
        self._tasks, self._stack = tasks, stack
        self._answers: list[BinaryIO] = []
        self._queue, end = self._pipe()
        with end:
            end.write(b"".join(number.to_bytes(2) for number in range(min(len(tasks), _MOST_QUEUED))))

    def _pipe(self) -> tuple[BinaryIO, BinaryIO]:
        reading, writing = os.pipe()
        return self._stack.enter_context(os.fdopen(reading, "rb", buffering=0)), os.fdopen(writing, "wb")

    def _take(self) -> Iterator[tuple[int, Value]]:
        while taken := self._queue.read(2):
            number = int.from_bytes(taken)
            yield number, self._tasks[number]()

    def fork(self) -> None:
        answers, end = self._pipe()
        with end, warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about idle threads
            copy = os.fork()
            if copy == 0:
                self._serve(answers, end)
            self._stack.callback(_end, copy)
        self._answers.append(answers)

    def _serve(self, answers: BinaryIO, end: BinaryIO) -> NoReturn:
        """A copy says nothing. It gives up at an error or a warning, and the command then meets that itself."""
        try:
            for reading in (answers, *self._answers):  # so that it cannot wait for a command that was killed
                reading.close()
            logging.disable()
            warnings.showwarning = lambda *_: os._exit(1)
            pickle.dump(dict(self._take()), end)
            end.close()
        finally:
            os._exit(0)  # past every clean-up, since the files and the lock are the command's

    def finish(self, description: str, unit: str) -> list[Value]:
        """Join in the work, and return the values in order."""
        values: dict[int, Value] = {}
        with progress(description, len(self._tasks), unit) as advance:
            for number, value in self._take():
                for _ in range(max(values, default=-1), number):  # the copies have taken those in between
                    advance()
                values[number] = value
            for answers in self._answers:
                with suppress(EOFError, pickle.UnpicklingError):
                    values |= pickle.loads(answers.readall())  # type: ignore[attr-defined]
            return [values[number] if number in values else task() for number, task in enumerate(self._tasks)]


def _end(process: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):  # where SIGCHLD is ignored, it leaves no trace
        os.kill(process, signal.SIGKILL)
        os.waitpid(process, 0)


@contextmanager
def started(tasks: Sequence[Callable[[], Value]]) -> Iterator[SharedTasks[Value]]:
    """Begin the tasks on the other cores while the block goes on.

    Only a command on Linux forks: that is not safe on other systems, nor in a user's own Python session, nor
    among threads that are at work.
    """
    may_fork = owns_process.get() and sys.platform == "linux" and threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        shared = SharedTasks(tasks, stack)
        with suppress(OSError):  # no memory or no process to spare
            for _ in range(min(n_threads() - 1, len(tasks), _MOST_COPIES) if may_fork else 0):
                shared.fork()
        yield shared
