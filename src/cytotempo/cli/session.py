"""What surrounds every command: the log, progress bars, workers, and errors without tracebacks."""

import logging
import math
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from types import SimpleNamespace
from typing import Any

import typer

from ..core.errors import ConvergenceError, CytotempoWarning, InputError
from ..core.imports import kept_for_good, without
from ..core.interrupts import stopping_on_signals
from ..core.log import logger, progress_display, recording
from .options import Common


class _ToStandardError(logging.Handler):
    """Looks the stream up for each message, since the progress display stands in for it while bars are shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


@contextmanager
def session(common: Common) -> Iterator[None]:
    try:
        with stopping_on_signals(), ExitStack() as stack:
            # No command holds a Dask array, and anndata's support for them takes 0.3 s to load.
            with without("dask"), kept_for_good():
                import anndata  # noqa: F401
            from ..core.parallel import runtime
            from ..core.parameters import check_protocol

            common.protocol = check_protocol(common.protocol)
            handler = _ToStandardError(logging.WARNING if common.quiet else logging.INFO)
            logger.addHandler(handler)
            logger.setLevel(logging.INFO)
            stack.callback(logger.removeHandler, handler)
            stack.enter_context(_plain_warnings())
            if not common.quiet:
                display = stack.enter_context(_progress_bars()) if sys.stderr.isatty() else _ProgressLines()
                stack.callback(progress_display.reset, progress_display.set(display))
            stack.enter_context(runtime(common.jobs, getattr(common, "scheduler", None)))
            stack.enter_context(recording())  # so that a decision which two steps take is told once
            yield
    except (InputError, ConvergenceError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2) from None
    except MemoryError:
        print("Error: out of memory. Use fewer --jobs, or --sketch N.", file=sys.stderr)
        raise typer.Exit(2) from None
    except OSError as error:
        from ..core.files import NO_ROOM

        if error.errno not in NO_ROOM:
            raise
        way_out = "Free some room in your home folder, or set TMPDIR and NUMBA_CACHE_DIR to folders that have it."
        print(f"Error: {error}. {way_out}", file=sys.stderr)
        raise typer.Exit(2) from None
    except KeyboardInterrupt as stop:
        print("Stopped. Run the same command again to go on from here.", file=sys.stderr)
        raise typer.Exit(getattr(stop, "exit_code", 130)) from None


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Show our warnings as messages, without a line of Python source."""
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any) -> None:
        if issubclass(category, CytotempoWarning):
            logger.warning(f"Warning: {message}")
        else:
            show_others(message, category, *where)

    with warnings.catch_warnings(action="always", category=CytotempoWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _progress_bars() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = [TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()]
    columns += [TextColumn("{task.fields[unit]},"), TimeRemainingColumn(), TextColumn("left")]
    # The pace is that of the whole step: one part can take longer than rich's usual window of half a minute.
    return Progress(
        *columns, console=Console(stderr=True), speed_estimate_period=math.inf, transient=True, redirect_stdout=False
    )


class _ProgressLines:
    """Progress for a log file: a line every ten seconds of a long step."""

    def add_task(self, description: str, total: int | None, unit: str) -> SimpleNamespace:
        now = time.monotonic()
        return SimpleNamespace(description=description, total=total, unit=unit, done=0, started=now, shown=now)

    def advance(self, task: SimpleNamespace) -> None:
        task.done += 1
        now = time.monotonic()
        if now - task.shown <= 10:
            return
        task.shown = now
        if task.total is None:
            logger.info(f"{task.description}: {task.done:,} {task.unit}")
        else:
            left = timedelta(seconds=round((now - task.started) * (task.total / task.done - 1)))
            logger.info(f"{task.description}: {task.done:,} of {task.total:,} {task.unit}, about {left} left")

    def remove_task(self, task: SimpleNamespace) -> None:
        pass
