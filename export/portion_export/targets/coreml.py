"""Core ML: an ML Program that takes an image."""

from pathlib import Path

import coremltools as ct
import numpy as np
import torch

from portion_export.quantize.network import Weights
from portion_export.quantize.plain import network_for
from portion_export.targets import Precision
from portion_toolkit.artifact.card import CARD_KEY, FRAME_WIDTH, Card
from portion_toolkit.inference.checkpoint import Checkpoint


def convert(checkpoint: Checkpoint, precision: Precision, card: Card, path: Path) -> None:
    weights = Weights.INT8 if precision in ("int8", "w8") else Weights.FLOAT
    network = network_for(checkpoint, weights, torch.uint8 if precision == "int8" else torch.float32, planar=True)
    passes = ct.PassPipeline.DEFAULT
    passes.remove_passes(["common::fuse_linear_bias"])  # it crashes on a head with one output
    image = ct.ImageType(name="image", shape=network.example[0].shape, color_layout=ct.colorlayout.RGB)
    model = ct.convert(
        torch.export.export(network, network.example).run_decompositions({}),
        inputs=[
            image,
            *(ct.TensorType(name=port.name, shape=port.shape, dtype=np.float32) for port in card.inputs[1:]),
        ],
        outputs=[ct.TensorType(name=port.name, dtype=np.float32) for port in card.outputs],
        minimum_deployment_target=ct.target.iOS17,
        compute_precision=ct.precision.FLOAT32 if precision == "fp32" else ct.transform.FP16ComputePrecision(_in_body),
        pass_pipeline=passes,
        skip_model_load=True,
    )
    whose = "each food's" if card.foods else "a dish's"
    model.short_description = f"Estimates {whose} portion from one photo."
    model.input_description["image"] = "Upright, landscape, the whole frame fitted and centred on black."
    if card.takes_frame_width:
        model.input_description[FRAME_WIDTH] = "What the image's width spans at the table, in cm. 0 for unknown."
    model.user_defined_metadata[CARD_KEY] = card.model_dump_json()
    model.save(str(path))
    (path / "executorch_debug_handle_mapping.json").unlink(missing_ok=True)  # for a debugger; no part of the model


def _in_body(op: ct.converters.mil.Operation) -> bool:
    """Whether a convolution or attention lies at or after this operation. The head, which gives grams, is float32."""
    waiting, seen = [op], {op}
    while waiting:
        if (op := waiting.pop()).op_type in ("conv", "matmul"):
            return True
        children = {child for output in op.outputs for child in output.child_ops} - seen
        seen |= children
        waiting += children
    return False
