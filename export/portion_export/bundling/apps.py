"""The apps. Each one's sources are in `<name>_demo/` at the root of the repository."""

from dataclasses import dataclass
from typing import Literal

AppName = Literal["android", "ios", "web"]


@dataclass(frozen=True)
class App:
    target: str
    assets: str  # where the model and its self-test go


APPS: dict[AppName, App] = {
    "android": App("executorch", "app/src/main/assets"),
    "ios": App("coreml", "PortionDemo/Model"),
    "web": App("onnx", "model"),
}
