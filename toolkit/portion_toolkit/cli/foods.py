"""The options for per-food models that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from portion_toolkit.errors import InputError
from portion_toolkit.meals.boxes import Convention

if TYPE_CHECKING:
    from portion_toolkit.meals.detector import Detector

LlmUrl = Annotated[
    str | None, typer.Option(help="An OpenAI-compatible endpoint to find the foods. Photos are sent to it.")
]
LlmModel = Annotated[str | None, typer.Option(help="Its vision model.")]
LlmBoxes = Annotated[Convention | None, typer.Option(help="How that model writes a box. Known for Gemini and Qwen-VL.")]
LlmGrams = Annotated[bool, typer.Option("--llm-grams", help="Ask it for grams too, as a baseline.")]
LlmConnections = Annotated[int, typer.Option(min=1, max=64, help="Requests at a time.")]
Fndds = Annotated[
    Path | None, typer.Option(help="USDA's FNDDS workbook or its folder. Default: the fetched one, if any.")
]


def detector_for(
    url: str | None, model: str | None, boxes: Convention | None, connections: int, grams: bool = False
) -> "Detector | None":
    if not (url or model or boxes or grams):
        return None
    if not (url and model):
        raise InputError("The detector needs both --llm-url and --llm-model.")
    from portion_toolkit.meals.detector import Detector

    return Detector(url, model, boxes=boxes, ask_grams=grams, connections=connections)
