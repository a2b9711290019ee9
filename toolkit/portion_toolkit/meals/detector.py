"""The foods in a photo, each with a box and a density range, from any OpenAI-compatible vision model."""

import base64
import hashlib
import io
import json
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from PIL import Image

from portion_toolkit.errors import InputError
from portion_toolkit.food import Food
from portion_toolkit.io.cache import user_cache
from portion_toolkit.io.files import write_text
from portion_toolkit.io.photo import Size, load_upright, upright_size
from portion_toolkit.meals.boxes import WORDING, Convention, convention_of
from portion_toolkit.meals.endpoint import Endpoint, EndpointError, NoAnswer, Reply
from portion_toolkit.meals.prompt import Prompt

__all__ = ["Detector", "EndpointError"]

_LONG_SIDE = 896
_STEP = 28  # Qwen2.5-VL answers in the pixels of its own copy, which is this one if the sides are multiples of 28
_MAX_TOKENS = 8192  # thinking counts too


class Detector:
    """Call it with a photo, from any thread. An `InputError` is that photo's; an `EndpointError` is every photo's."""

    def __init__(
        self,
        url: str,
        model: str,
        *,
        boxes: Convention | None = None,
        ask_grams: bool = False,
        connections: int = 4,
        cache: Path | None = None,
        timeout_s: float = 180,
    ) -> None:
        if connections < 1 or not timeout_s > 0:
            raise InputError("The LLM needs at least one connection, and a time-out above 0.")
        if boxes is not None and boxes not in WORDING:
            raise InputError(f"{boxes} is not one of the box conventions: {', '.join(WORDING)}.")
        self.model, self.connections = model, connections
        self._endpoint, self._slots = Endpoint(url, timeout_s), threading.Semaphore(connections)
        self._prompt = Prompt(boxes or convention_of(model), ask_grams)
        self.identity = {
            "url": self._endpoint.url,
            "model": model,
            "boxes": self._prompt.boxes,
            "ask_grams": ask_grams,
            "request": _digest([self._request(b"", (_LONG_SIDE, _STEP)), _LONG_SIDE, _STEP]),
        }
        self._folder = (cache or user_cache("detections")) / _digest(self.identity)

    def __call__(self, photo: Path) -> list[Food]:
        size = _sent_size(upright_size(photo))
        with photo.open("rb") as file:
            name = hashlib.file_digest(file, "sha256").hexdigest()
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        kept, unusable = self._folder / f"{name}.json", self._folder / "unusable" / f"{name}.json"
        with FileLock(self._folder / f".{name}.lock"):  # a copy of the photo waits for this reply, in any process
            cached = _load(kept) or _load(unusable)
            reply = cached or self._ask(photo, size)
            try:
                if reply.fault:
                    raise ValueError(reply.fault)
                foods = self._prompt.read(reply.text, size)
            except ValueError as error:
                if not cached:  # it was paid for too
                    _save(unusable, reply)
                again = f"To ask again, delete {unusable.parent}"
                raise InputError(f"{photo}: {self.model} gave no usable answer: {error}. {again}") from None
            if not cached:
                _save(kept, reply)
        return foods

    def _ask(self, photo: Path, size: Size) -> Reply:
        with self._slots:
            try:
                return self._endpoint.ask(self._request(_bare_jpeg(photo, size), size))
            except NoAnswer as error:
                raise InputError(f"{photo}: {self._endpoint.url} failed with {error}") from None

    def _request(self, jpeg: bytes, size: Size) -> dict[str, Any]:
        content = [
            {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"}},
            {"type": "text", "text": self._prompt.text(size)},
        ]
        schema = {"name": "foods", "strict": True, "schema": self._prompt.schema(size)}
        return {
            "model": self.model,
            "messages": [{"role": "user", "content": content}],
            "response_format": {"type": "json_schema", "json_schema": schema},
            "max_completion_tokens": _MAX_TOKENS,
        }


def _sent_size(upright: Size) -> Size:
    scale = min(1, _LONG_SIDE / max(upright))
    width, height = (max(1, round(side * scale / _STEP)) * _STEP for side in upright)
    return width, height


def _bare_jpeg(photo: Path, size: Size) -> bytes:
    image = load_upright(photo, (max(size), min(size))).resize(size, Image.Resampling.LANCZOS)
    image.info.clear()  # Pillow would write the comment back
    image.save(jpeg := io.BytesIO(), "JPEG", quality=90)
    return jpeg.getvalue()


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _load(path: Path) -> Reply | None:
    with suppress(FileNotFoundError, ValueError):
        return Reply.model_validate_json(path.read_bytes())
    return None


def _save(path: Path, reply: Reply) -> None:
    path.parent.mkdir(exist_ok=True)
    write_text(path, reply.model_dump_json())
