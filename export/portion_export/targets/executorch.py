"""ExecuTorch, delegated to XNNPACK."""

from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from portion_export.quantize.network import Network, Weights
from portion_export.quantize.plain import PlainNetwork, network_for
from portion_export.quantize.sensitivity import spared_layers
from portion_export.targets import Precision
from portion_toolkit.artifact.card import CARD_KEY, Card
from portion_toolkit.inference.checkpoint import Checkpoint


def convert(checkpoint: Checkpoint, precision: Precision, card: Card, path: Path) -> None:
    if precision == "int8":
        network = network_for(checkpoint, Weights.INT8, torch.int8)
    else:
        network = network_for(checkpoint, Weights.FLOAT, torch.float16 if precision == "fp16" else torch.float32)
    save(
        _int8_products(network, spared_layers(checkpoint)) if precision == "w8" else network,
        network.example,
        card,
        path,
    )


def _int8_products(network: Network | PlainNetwork, spared: set[str]) -> torch.nn.Module:
    """XNNPACK's form of int8 weights: it rounds each input on a scale of its own, so that it needs no ranges."""
    quantizer, config = XNNPACKQuantizer(), get_symmetric_quantization_config(is_per_channel=True, is_dynamic=True)
    quantizer.set_operator_type(torch.ops.aten.linear.default, config)

    def chosen(node: torch.fx.Node) -> bool:
        paths = [path.partition("encoders.")[2] for path, _ in node.meta.get("nn_module_stack", {}).values()]
        return any(paths) and paths[-1] not in spared

    quantizer.set_filter_function(chosen)
    observed = prepare_pt2e(torch.export.export(network, network.example).module(), quantizer)
    observed(*network.example)
    return convert_pt2e(observed)


def save(network: torch.nn.Module, example: tuple[torch.Tensor, ...], card: Card, path: Path) -> None:
    lowered = to_edge_transform_and_lower(
        torch.export.export(network, example),
        partitioner=[XnnpackPartitioner()],
        # With dimension orders, the kernel that turns the photo's bytes into floats takes a quarter of the whole time.
        compile_config=EdgeCompileConfig(_check_ir_validity=False, _skip_dim_order=True),
        constant_methods={CARD_KEY: card.model_dump_json()},
    )
    path.write_bytes(lowered.to_executorch().buffer)
