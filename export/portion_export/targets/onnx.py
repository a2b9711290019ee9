"""ONNX, with uint8 activations: ONNX Runtime has int8 kernels for more operators in that form."""

from pathlib import Path

import torch
from onnxscript import ir

from portion_export.quantize.network import Weights
from portion_export.quantize.plain import network_for
from portion_export.targets import Precision
from portion_toolkit.artifact.card import CARD_KEY, Card
from portion_toolkit.inference.checkpoint import Checkpoint

_WEIGHTS = {"int8": Weights.INT8, "w8": Weights.INT8_EXPANDED, "fp16": Weights.HALF, "fp32": Weights.FLOAT}


def convert(checkpoint: Checkpoint, precision: Precision, card: Card, path: Path) -> None:
    network = network_for(checkpoint, _WEIGHTS[precision], torch.uint8 if precision == "int8" else torch.float32)
    save(network, network.example, card, path)


def save(network: torch.nn.Module, example: tuple[torch.Tensor, ...], card: Card, path: Path) -> None:
    program = torch.onnx.export(
        network,
        example,
        input_names=[port.name for port in card.inputs],
        output_names=[port.name for port in card.outputs],
        opset_version=20,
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
    program.model.metadata_props[CARD_KEY] = card.model_dump_json()
    program.save(path, external_data=False)


def _drop_weight_zero_points(graph: ir.Graph) -> None:
    """The exporter lets layers share them, which ONNX Runtime cannot load if an app sets `x64quantprecision`."""
    for node in graph:
        if node.op_type == "DequantizeLinear" and node.inputs[0] in graph.initializers.values():
            node.resize_inputs(2)
    for name in [name for name, value in graph.initializers.items() if not value.uses()]:
        del graph.initializers[name]
