"""Where a user's downloads and paid-for replies are kept."""

import os
from pathlib import Path


def user_cache(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "portion-toolkit" / name
