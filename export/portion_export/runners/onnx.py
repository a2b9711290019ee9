"""ONNX Runtime on the CPU. Imports no torch."""

import tempfile
from collections import Counter
from pathlib import Path

import onnxruntime as ort

from portion_export.runners import Operators
from portion_toolkit.artifact.card import CARD_KEY, parse_card
from portion_toolkit.inference.estimator import Outputs, feed
from portion_toolkit.inference.slots import Slots
from portion_toolkit.io.photo import Pixels


class OnnxRunner:
    runtime = f"ONNX Runtime {ort.__version__}"
    real_runtime = True

    def __init__(self, path: Path, threads: int) -> None:
        self.path = path
        self.session = open_session(path, threads)
        self.card = parse_card(self.session.get_modelmeta().custom_metadata_map.get(CARD_KEY), path)
        self.names = [port.name for port in self.card.outputs]

    def __call__(self, pixels: Pixels, frame_width_cm: float = 0.0, foods: Slots | None = None) -> Outputs:
        values = self.session.run(self.names, feed(self.card, pixels, frame_width_cm, foods))
        return dict(zip(self.names, values, strict=True))

    def operators(self) -> Operators:
        """Of the graph that the runtime really runs, once it has fused what it can."""
        import onnx

        with tempfile.TemporaryDirectory() as folder:
            open_session(self.path, optimised=(optimised := Path(folder, "optimised.onnx")))
            counts = Counter(node.op_type for node in onnx.load(optimised).graph.node)
        in_float = {name: count for name, count in counts.items() if not name.startswith("QLinear")}
        convs = sum(count for name, count in in_float.items() if "Conv" in name)
        int8 = self.card.exported is not None and self.card.exported.precision == "int8"
        faults = [f"{convs} convolutions run in float"] if int8 and convs else []
        return Operators(accelerator="ONNX Runtime's int8 kernels", off_accelerator=in_float, faults=faults)


def open_session(path: Path, threads: int = 1, optimised: Path | None = None) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    if optimised:
        options.optimized_model_filepath = str(optimised)
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


load = OnnxRunner
