"""The exporters and quantizers that come with each runtime, used as their documentation says."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import portion_export  # noqa: F401  (turns ONNX Runtime's telemetry off)

Run = Callable[[np.ndarray], np.ndarray]
Export = Callable[[nn.Module, list[Tensor], Path], None]  # a network of one tensor, photos to calibrate on, a file


def onnx(network: nn.Module, photos: list[Tensor], path: Path, *, quantize: str | None = None) -> None:
    from onnxruntime import quantization as q

    class Reader(q.CalibrationDataReader):
        feeds = iter(photos)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(({"x": photo.numpy()} for photo in self.feeds), None)

    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "float.onnx") if quantize else path
        torch.onnx.export(network, (photos[0],), plain, input_names=["x"], external_data=False, verbose=False)
        if quantize:
            q.quant_pre_process(plain, ready := Path(folder, "ready.onnx"), skip_symbolic_shape=True)
        # reduce_range is what the documentation asks for on x86 without VNNI.
        careful: dict[str, Any] = {"per_channel": True, "reduce_range": True}
        if quantize == "default":
            q.quantize_static(ready, path, Reader())
        elif quantize == "percentile":
            method, unsigned = q.CalibrationMethod.Percentile, q.QuantType.QUInt8
            q.quantize_static(ready, path, Reader(), calibrate_method=method, activation_type=unsigned, **careful)
        elif quantize == "dynamic":
            q.quantize_dynamic(ready, path, op_types_to_quantize=["MatMul", "Gemm"], **careful)


def executorch(network: nn.Module, photos: list[Tensor], path: Path, **settings: bool) -> None:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as q
    from executorch.exir import to_edge_transform_and_lower
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    program = torch.export.export(network, (photos[0],))
    if settings:
        quantizer, config = q.XNNPACKQuantizer(), q.get_symmetric_quantization_config(**settings)
        if settings.get("is_dynamic"):
            quantizer.set_operator_type(torch.ops.aten.linear.default, config)
        else:
            quantizer.set_global(config)
        observed = prepare_pt2e(program.module(), quantizer)
        for photo in photos[:1] if settings.get("is_dynamic") else photos:
            observed(photo)
        program = torch.export.export(convert_pt2e(observed), (photos[0],))
    path.write_bytes(to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch().buffer)


def coreml(network: nn.Module, photos: list[Tensor], path: Path, *, int8_weights: bool = False) -> None:
    """Its activation quantizer has to run the model, which only a Mac can."""
    import coremltools as ct
    from coremltools.optimize import coreml as q

    program = torch.export.export(network, (photos[0],)).run_decompositions({})
    model = ct.convert(program, minimum_deployment_target=ct.target.iOS17, skip_model_load=True)
    if int8_weights:
        model = q.linear_quantize_weights(model, q.OptimizationConfig(q.OpLinearQuantizerConfig()))
    model.save(str(path))


def recipes(transformer: bool) -> dict[tuple[str, str], Export]:
    """By target and name. Both runtimes advise dynamic quantization for transformers, and static for convolutions."""
    best = "int8, dynamic" if transformer else "int8, per channel"
    return {
        ("onnx", "float"): onnx,
        ("onnx", "int8, default"): partial(onnx, quantize="default"),
        ("onnx", best): partial(onnx, quantize="dynamic" if transformer else "percentile"),
        ("executorch", "float"): executorch,
        ("executorch", "int8, default"): partial(executorch, is_per_channel=False),
        ("executorch", best): partial(executorch, is_per_channel=True, is_dynamic=transformer),
        ("coreml", "fp16, default"): coreml,
        ("coreml", "int8 weights"): partial(coreml, int8_weights=True),
    }


def load(path: Path) -> Run:
    """On one thread."""
    if path.suffix == ".onnx":
        from portion_export.runners.onnx import open_session

        session = open_session(path)
        return lambda x: session.run(None, {"x": x})[0]
    if path.suffix == ".pte":
        from portion_export.runners.executorch import open_program

        program = open_program(path.read_bytes())
        return partial(_execute, program, program.load_method("forward"))
    from portion_export.runners.coreml import read_package
    from portion_export.runners.mil import Evaluator

    main = read_package(path)[1]
    evaluate = Evaluator(main)
    return lambda x: next(iter(evaluate({next(iter(main.inputs)): torch.from_numpy(x)}).values())).float().numpy()


def _execute(_program: object, method: Any, x: np.ndarray) -> np.ndarray:
    """The method points into its program, which must outlive it."""
    return method.execute([torch.from_numpy(x)])[0].numpy()
