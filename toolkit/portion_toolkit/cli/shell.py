"""What every command shares: results on stdout, messages on stderr, exit status 2 and no traceback for bad input."""

import atexit
import gc
import logging
import shlex
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from portion_toolkit.artifact.starters import DEFAULT_STARTER, STARTERS
from portion_toolkit.errors import InputError
from portion_toolkit.io.console import note, stderr

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
MODEL_HELP = f"A run folder, an exported file or a starter's name ({', '.join(STARTERS)}). Default: {DEFAULT_STARTER}."

stdout = Console(markup=False, emoji=False, highlight=False)


def new_app() -> typer.Typer:
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def example(command: str) -> str:
    """An epilog. The backspace stops the command from being wrapped."""
    return f"\b\nExample:\n  {command}"


@contextmanager
def running() -> Iterator[None]:
    # Sweeping torch's million objects, as it loads and again at exit, would take a fifth of a short command's time.
    sweeps = gc.get_threshold()
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    stderr.quiet = False
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except BrokenPipeError:  # `| head` has seen enough, which Typer handles
        raise
    except (InputError, OSError) as error:
        stderr.print(f"Error: {error}", soft_wrap=True)
        raise typer.Exit(2) from None
    finally:
        logging.disable(logging.NOTSET)
        stderr.quiet = True
        gc.set_threshold(*sweeps)


def show(line: str) -> None:
    stdout.print(line, soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for n, title in enumerate(header):
        table.add_column(title, justify="right" if n else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    stdout.print(table)


def suggest(*words: object) -> None:
    note(f"\nNext: {shlex.join(str(word) for word in words if word is not None)}")
