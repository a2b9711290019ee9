"""Where a model can go. A target's code imports its toolchain, so it is named here and loaded only when needed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Literal

from portion_export.quiet import quietly
from portion_toolkit.quantization.plan import Scheme

Precision = Literal["int8", "w8", "fp16", "fp32"]


@dataclass(frozen=True, kw_only=True)
class Target:
    title: str
    file: str
    contents: tuple[str, ...] = ()  # if the file is a folder
    converter: str  # "module:function" of (source, precision, metadata, path)
    runner: str  # "module:function" of (path, threads), which gives a `runners.Runner`
    minimum_runtime: str
    auto: tuple[Precision, ...] = ("int8", "w8", "fp16", "fp32")  # what `--precision auto` tries, best first
    on_request: tuple[Precision, ...] = ()
    lacks: Mapping[Scheme, Precision] = field(default_factory=dict)
    packages: tuple[str, ...] = ()  # whose versions go into the card
    native_modules: tuple[str, ...] = ()  # that its toolchain has only on some platforms
    platforms: str = ""  # those, in words

    def why_unavailable(self) -> str | None:
        try:
            with quietly():
                for module in self.native_modules:
                    import_module(module)
        except ImportError:
            return f"{self.title} is not available on this machine: its tools run only on {self.platforms}."
        return None


TARGETS = {
    "coreml": Target(
        title="Core ML",
        file="model.mlpackage",
        contents=("Manifest.json", "Data/com.apple.CoreML/model.mlmodel", "Data/com.apple.CoreML/weights/weight.bin"),
        converter="portion_export.targets.coreml:convert",
        runner="portion_export.runners.coreml:load",
        minimum_runtime="iOS 17, macOS 14",
        # w8 is as small as int8, and quantized activations can be slower off the newest Neural Engines.
        auto=("w8", "fp16", "fp32"),
        on_request=("int8",),
        lacks={"dynamic": "int8"},
        packages=("coremltools",),
        native_modules=("coremltools.libmilstoragepython", "coremltools.libmodelpackage"),
        platforms="macOS and x86-64 Linux, which WSL on an x86-64 PC is too",
    ),
    "executorch": Target(
        title="ExecuTorch",
        file="model.pte",
        converter="portion_export.targets.executorch:convert",
        runner="portion_export.runners.executorch:ExecuTorchRunner",
        minimum_runtime="ExecuTorch 1.5.1 with XNNPACK",
        # XNNPACK has int8 weights without static ranges only as dynamic int8 products.
        lacks={"static": "w8", "dynamic": "w8"},
        packages=("executorch",),
    ),
    "onnx": Target(
        title="ONNX",
        file="model.onnx",
        converter="portion_export.targets.onnx:convert",
        runner="portion_export.runners.onnx:OnnxRunner",
        minimum_runtime="ONNX Runtime 1.17 (opset 20, IR 9)",
        packages=("onnx", "onnxruntime"),
    ),
}
