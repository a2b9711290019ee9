"""One row per photo, kept on disk: memory does not grow with the dataset, and a killed run keeps its work."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from portion_toolkit.console import track


class Rows:
    def __init__(
        self, path: Path, title: str, shape: tuple[int, ...], dtype: type, make: Callable[[int], Iterable[np.ndarray]]
    ) -> None:
        """`make(start)` yields the rows from `start` on. It is called only for those that the file lacks."""
        row_bytes = math.prod(shape[1:]) * np.dtype(dtype).itemsize
        with path.open("ab") as file:
            done = file.tell() // row_bytes
            file.truncate(done * row_bytes)
            if done < shape[0]:
                for row in track(make(done), title, shape[0], done):
                    file.write(row.astype(dtype).tobytes())
        self.array: np.ndarray = np.memmap(path, dtype, "r", shape=shape)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(np.array(self.array[rows.tolist()]))
