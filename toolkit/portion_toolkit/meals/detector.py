"""The foods in a photo, each with a box and a density range, from any OpenAI-compatible vision model."""

import base64
import hashlib
import io
import json
import math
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
from portion_toolkit.meals.endpoint import SETTINGS, Endpoint, EndpointError, NoAnswer, Reply
from portion_toolkit.meals.prompt import Answer, Prompt

__all__ = ["Detector", "EndpointError"]

_LONG_SIDE = 896
# Qwen2.5-VL answers in the pixels of the server's copy. That is the one sent if it is made of whole 28-pixel tokens:
# at least 1,024, up to which Ollama enlarges a photo, and under 1,280, down to which other servers shrink it.
_STEP = 28
_LEAST_TOKENS = 1024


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
        prompt: type[Prompt] = Prompt,
    ) -> None:
        if connections < 1 or not timeout_s > 0:
            raise InputError("The LLM needs at least one connection, and a time-out above 0.")
        if boxes is not None and boxes not in WORDING:
            raise InputError(f"{boxes} is not one of the box conventions: {', '.join(WORDING)}.")
        self.model, self.connections = model, connections
        self._endpoint, self._slots = Endpoint(url, timeout_s), threading.Semaphore(connections)
        self._prompt = prompt(boxes or convention_of(model), ask_grams)
        self.identity = {
            "url": self._endpoint.url,
            "model": model,
            "boxes": self._prompt.boxes,
            "ask_grams": ask_grams,
            "request": _digest([self._request(b"", (_LONG_SIDE, _STEP)), SETTINGS, _LONG_SIDE, _STEP, _LEAST_TOKENS]),
        }
        self._folder = (cache or user_cache("detections")) / _digest(self.identity)

    def __call__(self, photo: Path) -> list[Food]:
        return self.answer(photo).foods

    def answer(self, photo: Path) -> Answer:
        """All that the prompt asks about a photo."""
        size = _sent_size(upright_size(photo), self._prompt.boxes)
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
                answer = self._prompt.read(reply.text, size)
            except ValueError as error:
                if not cached:  # it was paid for too
                    _save(unusable, reply)
                again = f"To ask again, delete {unusable.parent}"
                raise InputError(f"{photo}: {self.model} gave no usable answer: {error}. {again}") from None
            if not cached:
                _save(kept, reply)
        return answer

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
        }


def _sent_size(upright: Size, boxes: Convention) -> Size:
    if boxes == "xyxy-pixels":
        short = max(1, round(math.sqrt(_LEAST_TOKENS * min(upright) / max(upright))))
        long = math.ceil(_LEAST_TOKENS / short)
        return (long * _STEP, short * _STEP) if upright[0] >= upright[1] else (short * _STEP, long * _STEP)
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
