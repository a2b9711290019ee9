"""ONNX, with uint8 activations: ONNX Runtime has int8 kernels for more operators in that form."""

from pathlib import Path

import torch

from portion_export.quantize import Network, Weights
from portion_export.targets import Precision
from portion_toolkit.card import CARD_KEY, Card
from portion_toolkit.checkpoint import Checkpoint

_WEIGHTS = {"int8": Weights.INT8, "w8": Weights.INT8_EXPANDED, "fp16": Weights.HALF, "fp32": Weights.FLOAT}


def convert(checkpoint: Checkpoint, precision: Precision, card: Card, path: Path) -> None:
    network = Network(checkpoint, _WEIGHTS[precision], torch.uint8 if precision == "int8" else None)
    save(network, network.example, card, path)


def save(network: torch.nn.Module, example: torch.Tensor, card: Card, path: Path) -> None:
    program = torch.onnx.export(
        network,
        (example,),
        input_names=[port.name for port in card.inputs],
        output_names=[port.name for port in card.outputs],
        opset_version=20,
        verbose=False,
    )
    assert program is not None
    graph = program.model.graph
    # The exporter notes the source line of every node, with this machine's paths.
    for node in graph.all_nodes():
        for part in (node, *node.outputs):
            part.metadata_props.clear()
    for part in (graph, *graph.inputs, *graph.initializers.values()):
        part.metadata_props.clear()
    program.model.metadata_props[CARD_KEY] = card.model_dump_json()
    program.save(path, external_data=False)
