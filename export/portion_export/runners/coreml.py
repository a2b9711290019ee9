"""A saved Core ML package: in Apple's runtime on macOS, and in our evaluator elsewhere."""

import platform
from collections import Counter
from pathlib import Path

import coremltools as ct
import numpy as np
import torch
from coremltools.converters.mil import Function, Operation
from coremltools.converters.mil.frontend.milproto.load import load as load_program
from coremltools.converters.mil.mil import types
from PIL import Image

from portion_export.runners import Operators, Runner
from portion_export.runners.mil import Evaluator
from portion_toolkit.artifact.card import CARD_KEY, parse_card
from portion_toolkit.errors import InputError
from portion_toolkit.inference.estimator import Inputs, Outputs

_COLOURS = ct.proto.FeatureTypes_pb2.ImageFeatureType
_CHANNEL_ORDER = {_COLOURS.RGB: [0, 1, 2], _COLOURS.BGR: [2, 1, 0]}
# Apple's runtime lets go of its inputs later, on another thread and without the GIL. If that frees one, Python
# crashes (apple/coremltools#2827). So each runner has one buffer for each input, and they outlive even the runner.
_BUFFERS: list[object] = []


def read_package(path: Path) -> tuple[ct.proto.Model_pb2.Model, Function]:
    contents = path / "Data" / "com.apple.CoreML"
    spec = ct.proto.Model_pb2.Model.FromString((contents / "model.mlmodel").read_bytes())
    return spec, load_program(spec, spec.specificationVersion, str(contents / "weights")).functions["main"]


class _Package(Runner):
    def __init__(self, path: Path) -> None:
        self.spec, self.main = read_package(path)
        self.card = parse_card(self.spec.description.metadata.userDefined.get(CARD_KEY), path)

    def operators(self) -> Operators:
        """Core ML places operations when it loads a model. Those in float32 can never go to the Neural Engine."""
        in_float32 = Counter(
            op.op_type
            for op in self.main.operations
            if not op.op_type.startswith("const") and op.outputs[0].dtype == types.fp32
        )
        return Operators(
            accelerator="the Neural Engine", off_accelerator=in_float32, faults=neural_engine_faults(self.main)
        )


class AppleRunner(_Package):
    runtime = f"Apple's Core ML runtime on macOS {platform.mac_ver()[0]}"

    def __init__(self, path: Path, units: str = "ALL") -> None:
        """`units` names a member of `coremltools.ComputeUnit`."""
        super().__init__(path)
        self.model = ct.models.MLModel(str(path), compute_units=ct.ComputeUnit[units])
        self.image = Image.new("RGB", self.card.image_size)
        self.buffers = {port.name: np.zeros(port.shape, np.float32) for port in self.card.inputs[1:]}
        _BUFFERS.extend([self.image, *self.buffers.values()])

    def run(self, inputs: Inputs) -> Outputs:
        self.image.paste(Image.fromarray(inputs["image"][0]))
        for name, buffer in self.buffers.items():
            buffer[...] = inputs[name]
        values = self.model.predict({"image": self.image, **self.buffers})
        return {port.name: np.array(values[port.name], np.float32) for port in self.card.outputs}


class EvaluatorRunner(_Package):
    runtime = "portion-toolkit's evaluator of the saved package, not Apple's runtime"
    real_runtime = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        image = self.spec.description.input[0].type.imageType
        if (image.width, image.height) != self.card.image_size:
            raise InputError(f"{path} does not take the image that its card describes.")
        self.channels = _CHANNEL_ORDER[image.colorSpace]
        self.evaluate = Evaluator(self.main)

    def run(self, inputs: Inputs) -> Outputs:
        tensors = {name: torch.from_numpy(each) for name, each in inputs.items()}
        values = self.evaluate(tensors | {"image": tensors["image"].permute(0, 3, 1, 2)[:, self.channels]})
        return {port.name: values[port.name].numpy() for port in self.card.outputs}


def load(path: Path, threads: int) -> AppleRunner | EvaluatorRunner:
    """Core ML chooses its own threads."""
    return AppleRunner(path) if platform.system() == "Darwin" else EvaluatorRunner(path)


def neural_engine_faults(function: Function) -> list[str]:
    """Operations that are right on a CPU, so that no comparison here would catch them, and wrong on an iPhone."""
    return sorted({fault for op in function.operations if (fault := _fault(op))})


def _fault(op: Operation) -> str | None:
    if op.op_type in ("softplus", "softplus_parametric"):  # apple/coremltools#2687
        return "softplus returns 0 above about 10.4 on the Neural Engine"
    if op.op_type == "reduce_log_sum_exp":  # apple/coremltools#2690
        return "logsumexp overflows in fp16 on the Neural Engine"
    if op.op_type == "log":  # apple/coremltools#2728
        source = op.x.op
        while source is not None and source.op_type == "cast":
            source = source.x.op
        if source is not None and source.op_type == "softmax":
            return "log_softmax underflows in fp16 on the Neural Engine"
    return None
