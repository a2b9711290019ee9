"""ExecuTorch, delegated to XNNPACK."""

from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from executorch.exir.dialects._ops import ops
from executorch.exir.passes.constant_prop_pass import constant_prop_pass
from torch import Tensor, nn
from torch.fx.passes.infra.pass_base import PassResult
from torch.nn import functional as F

from portion_export.quantize import network_for
from portion_export.quantize.form import QUANTIZED, Form, StoredWeight, Weights
from portion_export.source import ExportSource
from portion_export.targets import Precision

_CODES = (-128, 127)
# The rest of `_DynamicLinear`'s pattern depends on these, so it stays whole even where its input is a constant.
_NEVER_FOLDED = {QUANTIZED.choose_qparams.tensor, QUANTIZED.dequantize_per_channel.default}


class _DynamicLinear(nn.Module):
    """The pattern that XNNPACK runs as one int8 product. It rounds each token on a scale of its own."""

    def __init__(self, weight: StoredWeight, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = weight
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        scale, zero = QUANTIZED.choose_qparams.tensor(x, *_CODES, torch.finfo(torch.float32).eps, torch.int8)
        codes = QUANTIZED.quantize_per_tensor.tensor(x, scale, zero, *_CODES, torch.int8)
        rounded = QUANTIZED.dequantize_per_tensor.tensor(codes, scale, zero, *_CODES, torch.int8)
        return F.linear(rounded, self.weight(), self.bias)


def _copies_as_views(module: torch.fx.GraphModule) -> PassResult:
    """XNNPACK has no expand, squeeze or alias. Left as they are, they cut each attention layer into slow pieces."""
    aten = ops.edge.aten
    for node in list(module.graph.nodes):
        if node.target in (aten.expand_copy.default, aten.squeeze_copy.dims, aten.alias_copy.default):
            source = node.args[0]
            before, after = (each.meta["val"].shape for each in (source, node))
            if before == after:
                node.replace_all_uses_with(source)
                module.graph.erase_node(node)
            elif before.numel() == after.numel():
                node.target = aten.view_copy.default
                node.args = (source, list(after))
    module.recompile()
    return PassResult(module, True)


def _form(source: ExportSource, precision: Precision) -> Form:
    if precision in ("fp16", "fp32"):
        return Form(activations=torch.float16 if precision == "fp16" else torch.float32)
    if source.plan.scheme == "static":
        return Form(weights=Weights.INT8, activations=torch.int8)
    return Form(weights=Weights.INT8, dynamic_linear=_DynamicLinear)


def convert(source: ExportSource, precision: Precision, metadata: dict[str, str], path: Path) -> None:
    network = network_for(source, _form(source, precision))
    program = torch.export.export(network, network.example)
    passes = []
    if source.plan.scheme != "static":
        # XNNPACK takes a linear layer only if its weights are constants, and not worked out from them.
        program = constant_prop_pass(program, custom_skip_targets=_NEVER_FOLDED)
        passes.append(_copies_as_views)
    lowered = to_edge_transform_and_lower(
        program,
        transform_passes=passes,
        partitioner=[XnnpackPartitioner()],
        # With dimension orders, the kernel that turns the photo's bytes into floats takes a quarter of the whole time.
        compile_config=EdgeCompileConfig(_check_ir_validity=False, _skip_dim_order=True),
        constant_methods=metadata,
    )
    path.write_bytes(lowered.to_executorch().buffer)
