import os
import select
import sys
import time
import warnings
from functools import partial

import psutil
import pytest

from cytotempo.core.imports import owns_process
from cytotempo.core.parallel import runtime
from cytotempo.core.processes import started

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")


@pytest.fixture
def as_command():
    token, before = owns_process.set(True), psutil.Process().children()
    with runtime(2):
        yield
    owns_process.reset(token)
    assert set(psutil.Process().children()) <= set(before)


def after_a_copy_began(task):
    """The value of a task that a copy is sure to take."""
    begun, signal = os.pipe()
    try:
        with started([lambda: os.write(signal, b"!") and task()]) as shared:
            assert select.select([begun], [], [], 30)[0]
            return shared.finish("Working", "tasks")[0]
    finally:
        os.close(begun)
        os.close(signal)


def test_values_come_in_order_however_many(as_command):
    with started([partial(pow, number, 2) for number in range(2100)]) as shared:
        assert shared.finish("Working", "tasks") == [number**2 for number in range(2100)]
    assert after_a_copy_began(os.getpid) != os.getpid()


def test_errors_and_warnings_reach_the_command_and_a_lost_task_is_done_again(as_command):
    with pytest.raises(ZeroDivisionError):
        after_a_copy_began(lambda: 1 / 0)
    with pytest.warns(UserWarning, match="Mind"):
        after_a_copy_began(lambda: warnings.warn("Mind this.", stacklevel=1))
    command = os.getpid()
    assert after_a_copy_began(lambda: os.getpid() == command or os._exit(1)) is True


def test_an_interrupt_ends_the_copies(as_command):
    with pytest.raises(KeyboardInterrupt), started([partial(time.sleep, 600)]):
        raise KeyboardInterrupt


def test_a_users_session_is_never_forked():
    before = psutil.Process().children()
    with runtime(2), started([os.getpid]) as shared:
        assert set(psutil.Process().children()) <= set(before)
        assert shared.finish("Working", "tasks") == [os.getpid()]
