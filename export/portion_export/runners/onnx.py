"""ONNX Runtime on the CPU. Imports no torch."""

import tempfile
from collections import Counter
from pathlib import Path

import onnxruntime as ort

from portion_export.runners import Operators, Runner
from portion_toolkit.artifact.card import CARD_KEY, parse_card
from portion_toolkit.inference.estimator import Inputs, Outputs

_DYNAMIC_KERNELS = {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"}


class OnnxRunner(Runner):
    runtime = f"ONNX Runtime {ort.__version__}"

    def __init__(self, path: Path, threads: int) -> None:
        self.path = path
        self.session = open_session(path, threads)
        self.card = parse_card(self.session.get_modelmeta().custom_metadata_map.get(CARD_KEY), path)
        self.names = [port.name for port in self.card.outputs]

    def run(self, inputs: Inputs) -> Outputs:
        values = self.session.run(self.names, inputs)
        return dict(zip(self.names, values, strict=True))

    def operators(self) -> Operators:
        """Of the graph that the runtime really runs, once it has fused what it can."""
        import onnx

        with tempfile.TemporaryDirectory() as folder:
            open_session(self.path, optimised=(optimised := Path(folder, "optimised.onnx")))
            counts = Counter(node.op_type for node in onnx.load(optimised).graph.node)
        kernels = {name for name in counts if name.startswith("QLinear") or name in _DYNAMIC_KERNELS}
        others = {name: count for name, count in counts.items() if name not in kernels}
        int8 = self.card.exported is not None and self.card.exported.precision == "int8"
        faults = _int8_faults(kernels, others) if int8 else []
        return Operators(accelerator="ONNX Runtime's int8 kernels", off_accelerator=others, faults=faults)


def _int8_faults(kernels: set[str], others: dict[str, int]) -> list[str]:
    if unfused := others.get("MatMulInteger"):
        return [f"{unfused} integer products are not fused with their scales"]
    if kernels & _DYNAMIC_KERNELS:  # a transformer's one convolution stays in float
        return []
    if convs := sum(count for name, count in others.items() if "Conv" in name):
        return [f"{convs} convolutions run in float"]
    return [] if kernels else ["nothing runs in int8"]


def open_session(path: Path, threads: int = 1, optimised: Path | None = None) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    if optimised:
        options.optimized_model_filepath = str(optimised)
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
