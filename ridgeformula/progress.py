"""Progress bars for slow computations in interactive sessions."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from ridgeformula.errors import check_flag

PROGRESS_DELAY_SECONDS = 2.0

# This holds a factory of tqdm options while a bar is enabled, and otherwise None.
_bar_options_factory: ContextVar[Callable[[], dict[str, Any]] | None] = ContextVar(
    "bar_options_factory", default=None
)


def _is_interactive() -> bool:
    """Return whether this is a notebook, or standard error is a terminal."""
    if "ipykernel" in sys.modules:
        return True
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # stderr is None, a logging adapter, or closed.
        return False


@contextmanager
def configure_progress(label: str, progress: bool | None) -> Iterator[None]:
    """Enable or disable progress bars. None enables them, after a delay, if interactive."""
    if progress is not None:
        check_flag("progress", progress)
    is_enabled = _is_interactive() if progress is None else progress
    display_time = time.monotonic() + (0 if progress else PROGRESS_DELAY_SECONDS)

    def make_bar_options() -> dict[str, Any]:
        # The delay is measured from the start of the job, which may have several stages.
        return {
            "desc": label,
            "delay": max(display_time - time.monotonic(), 0),
            "leave": bool(progress),
        }

    token = _bar_options_factory.set(make_bar_options if is_enabled else None)
    try:
        yield
    finally:
        _bar_options_factory.reset(token)


@contextmanager
def track_steps(step_count: int) -> Iterator[Callable[[], Any]]:
    """Yield a callback that advances the bar by one step. Nested bars are suppressed."""
    if (make_bar_options := _bar_options_factory.get()) is None:
        yield lambda: None
        return
    from tqdm import tqdm

    with (
        configure_progress("", progress=False),
        tqdm(total=step_count, **make_bar_options()) as progress_bar,
    ):
        yield progress_bar.update


def track_dask_tasks() -> AbstractContextManager[Any]:
    """Return a context manager in which each Dask task advances the bar."""
    if (make_bar_options := _bar_options_factory.get()) is None:
        return nullcontext()
    from tqdm import tqdm
    from tqdm.dask import TqdmCallback

    return TqdmCallback(tqdm_class=tqdm, **make_bar_options())
