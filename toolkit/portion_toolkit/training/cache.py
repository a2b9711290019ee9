"""One row per photo, kept on disk: memory does not grow with the dataset, and a killed run keeps its work."""

import copy
import math
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from portion_toolkit.errors import InputError
from portion_toolkit.io.console import track
from portion_toolkit.training.device import accelerator


class RowCache:
    def __init__(
        self, path: Path, title: str, shape: tuple[int, ...], dtype: type, make: Callable[[int], Iterable[np.ndarray]]
    ) -> None:
        """`make(start)` yields the rows from `start` on. The main process calls it, for those that the file lacks."""
        self.path = path
        self.shape = shape
        self.dtype = dtype
        self.offset = 0
        self.row_bytes = math.prod(shape[1:]) * np.dtype(dtype).itemsize
        if accelerator().is_main_process:
            with path.open("ab") as file:
                done = file.tell() // self.row_bytes
                file.truncate(done * self.row_bytes)
                if done < shape[0]:
                    for row in track(make(done), title, shape[0], done):
                        file.write(row.astype(dtype).tobytes())
        accelerator().wait_for_everyone()
        self.kept: Tensor | None = None
        if not path.is_file() or path.stat().st_size != shape[0] * self.row_bytes:
            raise InputError(f"{path} is missing or incomplete. Every machine of a run must share the run folder.")

    def __len__(self) -> int:
        return self.shape[0]

    def part(self, offset: int, shape: tuple[int, ...], dtype: type) -> "RowCache":
        """For rows that hold several arrays: the one of this shape that lies `offset` bytes into each."""
        part = copy.copy(self)
        part.offset = offset
        part.shape = (len(self), *shape)
        part.dtype = dtype
        return part

    def keep_on(self, device: torch.device) -> None:
        """A GPU would wait for the disk, so it keeps the rows if they take a small part of its free memory."""
        size = math.prod(self.shape) * np.dtype(self.dtype).itemsize
        if device.type == "cuda" and size < torch.cuda.mem_get_info(device)[0] / 8:
            self.kept = torch.cat([self[rows].to(device) for rows in torch.arange(len(self)).split(256)])

    def __getitem__(self, rows: Tensor) -> Tensor:
        """Read rather than mapped, because mapped pages count towards the process's memory."""
        if self.kept is not None:
            return self.kept[rows.to(self.kept.device, non_blocking=True)]
        batch: np.ndarray = np.empty((len(rows), *self.shape[1:]), self.dtype)
        with self.path.open("rb") as file:
            for row, into in zip(rows.tolist(), batch, strict=True):
                file.seek(row * self.row_bytes + self.offset)
                file.readinto(into.data)
        return torch.from_numpy(batch)
