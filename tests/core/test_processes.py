import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from contextlib import nullcontext
from functools import partial
from itertools import count

import psutil
import pytest

from cytotempo.core.imports import owns_process
from cytotempo.core.parallel import runtime
from cytotempo.core.processes import started

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks."),
    pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning"),
]


def values_of(tasks, as_command=True):
    token = owns_process.set(as_command)
    try:
        with runtime(2), started(tasks, "Working", "tasks") as values:
            return list(values)
    finally:
        owns_process.reset(token)


def test_values_come_in_order_and_errors_reach_the_command():
    assert values_of([partial(pow, number, 2) for number in range(30)]) == [number**2 for number in range(30)]
    with pytest.raises(ZeroDivisionError):
        values_of([os.getpid, lambda: 1 / 0])


def test_a_command_forks_and_a_users_session_does_not():
    assert os.getpid() not in values_of([os.getpid] * 2)
    assert values_of([os.getpid] * 2, as_command=False) == [os.getpid()] * 2


@pytest.mark.parametrize(
    ("owner", "name", "n_allowed", "error"),
    [(os, "fork", 1, OSError), (os, "fork", 1, KeyboardInterrupt), (threading.Thread, "start", 0, RuntimeError)],
)
def test_a_pool_that_only_half_starts_leaves_no_copy_to_wait_for(monkeypatch, owner, name, n_allowed, error):
    real, command, calls, others = getattr(owner, name), os.getpid(), count(), set(multiprocessing.active_children())

    def limited(*arguments):
        if os.getpid() == command and next(calls) >= n_allowed:
            raise error
        return real(*arguments)

    monkeypatch.setattr(owner, name, limited)
    try:
        with pytest.raises(error) if error is KeyboardInterrupt else nullcontext():
            assert values_of([os.getpid] * 3) == [command] * 3
    finally:
        left = set(multiprocessing.active_children()) - others
        for copy in left:
            copy.kill()
    assert not left


def test_the_command_does_the_work_of_a_copy_that_is_killed():
    command = os.getpid()

    def task(number):
        if number == 5 and os.getpid() != command:
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    assert values_of([partial(task, number) for number in range(10)]) == list(range(10))


def test_the_copies_end_with_a_command_that_is_killed():
    code = """
import time
from cytotempo.core import imports, parallel, processes
imports.owns_process.set(True)
with parallel.runtime(2), processes.started([lambda: time.sleep(60)] * 2, "", "") as values:
    print(flush=True)
    list(values)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as command:
        command.stdout.readline()
        assert len(psutil.Process(command.pid).children()) == 2
        command.kill()
        command.communicate(timeout=20)  # the pipe is open for as long as a copy lives
