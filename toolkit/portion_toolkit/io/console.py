"""Notes and progress bars, on stderr. Library calls are silent until a command turns them on."""

import os
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")

# Markup and emoji codes are off because messages quote users' file names and labels.
stderr = Console(stderr=True, quiet=True, markup=False, emoji=False, highlight=False)


def is_main_process() -> bool:
    """Under torchrun, the first process speaks for all."""
    return os.environ.get("RANK", "0") == "0"


def note(message: str) -> None:
    if is_main_process():
        stderr.print(message, soft_wrap=True)


def track(items: Iterable[T], title: str, total: int, done: int = 0) -> Iterator[T]:
    """Iterate under a progress bar. Where stderr is a log file, write a line every half minute instead."""
    if stderr.is_terminal and not stderr.quiet and is_main_process():
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as bar:
            yield from bar.track(items, total=total, completed=done, description=title)
        return
    last = time.monotonic()
    for count, item in enumerate(items, done + 1):
        yield item
        if time.monotonic() - last > 30:
            last = time.monotonic()
            note(f"{title}: {count}/{total}")
