"""ExecuTorch, delegated to XNNPACK."""

from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

from portion_export.plain import network_for
from portion_export.quantize import Weights
from portion_export.targets import Precision
from portion_toolkit.card import CARD_KEY, Card
from portion_toolkit.checkpoint import Checkpoint


def convert(checkpoint: Checkpoint, precision: Precision, card: Card, path: Path) -> None:
    if precision == "int8":
        network = network_for(checkpoint, Weights.INT8, torch.int8)
    else:
        network = network_for(checkpoint, Weights.FLOAT, torch.float16 if precision == "fp16" else torch.float32)
    save(network, network.example, card, path)


def save(network: torch.nn.Module, example: torch.Tensor, card: Card, path: Path) -> None:
    lowered = to_edge_transform_and_lower(
        torch.export.export(network, (example,)),
        partitioner=[XnnpackPartitioner()],
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
        constant_methods={CARD_KEY: card.model_dump_json()},
    )
    path.write_bytes(lowered.to_executorch().buffer)
