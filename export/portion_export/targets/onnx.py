"""ONNX, with uint8 activations: ONNX Runtime has int8 kernels for more operators in that form."""

from pathlib import Path

import torch
from onnxscript import ir
from torch import Tensor, nn

from portion_export.quantize import network_for
from portion_export.quantize.form import Form, StoredWeight, Weights
from portion_export.source import ExportSource
from portion_export.targets import Precision

_OPSET = 20
_IR_VERSION = 9  # the one that goes with the opset. Older runtimes refuse the exporter's own
_WEIGHTS = {"w8": Weights.INT8_EXPANDED, "fp16": Weights.HALF, "fp32": Weights.FLOAT}


class _DynamicLinear(nn.Module):
    """Standard operators, which ONNX Runtime fuses into one int8 kernel.

    That rounds its whole input on one scale, which a few large tokens would set. So each is first divided by its size.
    """

    codes: Tensor
    scale: Tensor

    def __init__(self, weight: StoredWeight, bias: Tensor | None) -> None:
        super().__init__()
        self.register_buffer("codes", weight.weight.T.contiguous())
        self.register_buffer("scale", weight.scale)
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        size = x.abs().amax(-1, keepdim=True) + 1e-12
        x = x / size
        codes, scale, zero = torch.onnx.ops.symbolic_multi_out(
            "DynamicQuantizeLinear", [x], dtypes=[torch.uint8, torch.float32, torch.uint8], shapes=[x.shape, [], []]
        )
        shape = [*x.shape[:-1], len(self.scale)]
        sums = torch.onnx.ops.symbolic("MatMulInteger", [codes, self.codes, zero], dtype=torch.int32, shape=shape)
        y = sums.float() * (scale * self.scale) * size
        return y if self.bias is None else y + self.bias


def _form(source: ExportSource, precision: Precision) -> Form:
    if precision != "int8":
        return Form(weights=_WEIGHTS[precision], spared=Weights.HALF)
    if source.plan.scheme == "static":
        return Form(weights=Weights.INT8, activations=torch.uint8)
    return Form(weights=Weights.INT8, spared=Weights.HALF, dynamic_linear=_DynamicLinear)


def convert(source: ExportSource, precision: Precision, metadata: dict[str, str], path: Path) -> None:
    network = network_for(source, _form(source, precision))
    program = torch.onnx.export(
        network,
        network.example,
        input_names=[port.name for port in source.card.inputs],
        output_names=[port.name for port in source.card.outputs],
        opset_version=_OPSET,
        verbose=False,
    )
    assert program is not None
    graph = program.model.graph
    _drop_weight_zero_points(graph)
    # The exporter notes the source line of every node, with this machine's paths.
    for node in graph:
        node.metadata_props.clear()
    for value in (*graph.inputs, *graph.initializers.values(), *(value for node in graph for value in node.outputs)):
        value.metadata_props.clear()
    graph.metadata_props.clear()
    program.model.metadata_props.update(metadata)
    program.model.ir_version = _IR_VERSION
    program.save(path, external_data=False)


def _drop_weight_zero_points(graph: ir.Graph) -> None:
    """The exporter lets layers share them, which ONNX Runtime cannot load if an app sets `x64quantprecision`."""
    for node in graph:
        if node.op_type == "DequantizeLinear" and node.inputs[0] in graph.initializers.values():
            node.resize_inputs(2)
    for name in [name for name, value in graph.initializers.items() if not value.uses()]:
        del graph.initializers[name]
