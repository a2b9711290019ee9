"""Where a model can go. Each target is a module here that converts and saves, and one in `runners` that runs the file.

Those modules import their toolchain, so they are loaded only when needed.
"""

from dataclasses import dataclass
from typing import Literal

TargetName = Literal["coreml", "executorch", "onnx"]
Precision = Literal["int8", "w8", "fp16", "fp32"]


@dataclass(frozen=True, kw_only=True)
class Target:
    title: str
    file: str
    minimum_runtime: str
    auto: tuple[Precision, ...]  # what `--precision auto` tries, best first
    on_request: tuple[Precision, ...] = ()
    packages: tuple[str, ...]


TARGETS: dict[TargetName, Target] = {
    # w8 is as small as int8, and quantized activations can be slower off the newest Neural Engines.
    "coreml": Target(
        title="Core ML",
        file="model.mlpackage",
        minimum_runtime="iOS 17, macOS 14",
        auto=("w8", "fp16", "fp32"),
        on_request=("int8",),
        packages=("coremltools",),
    ),
    "executorch": Target(
        title="ExecuTorch",
        file="model.pte",
        minimum_runtime="ExecuTorch 1.5.1 with XNNPACK",
        auto=("int8", "w8", "fp16", "fp32"),
        packages=("executorch",),
    ),
    "onnx": Target(
        title="ONNX",
        file="model.onnx",
        minimum_runtime="ONNX Runtime 1.18 (opset 20, IR 10)",
        auto=("int8", "w8", "fp16", "fp32"),
        packages=("onnx", "onnxruntime"),
    ),
}
