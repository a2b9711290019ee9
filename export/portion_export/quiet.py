"""Silence for the converters and runtimes, which warn, log and draw progress bars from Python and from C++."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path


@contextmanager
def quietly() -> Iterator[None]:
    """Exceptions still propagate."""
    sys.stderr.flush()
    saved, disabled = os.dup(2), logging.root.manager.disable
    with Path(os.devnull).open("w") as null, warnings.catch_warnings(action="ignore"):
        try:
            os.dup2(null.fileno(), 2)
            logging.disable()
            with redirect_stdout(sink := io.StringIO()), redirect_stderr(sink):
                yield
        finally:
            sys.stderr.flush()
            logging.disable(disabled)
            os.dup2(saved, 2)
            os.close(saved)
