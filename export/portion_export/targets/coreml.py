"""Core ML: an ML Program that takes an image."""

from pathlib import Path

import coremltools as ct
import numpy as np
import torch
from coremltools.converters.mil.mil.scope import ScopeSource

from portion_export.quantize import network_for
from portion_export.quantize.form import Form, Network, Weights
from portion_export.source import ExportSource
from portion_export.targets import Precision

_BODY = "body"
_DECOMPOSITIONS = {torch.ops.aten.alias.default: lambda x: x.view(x.shape)}  # coremltools has no alias


def convert(source: ExportSource, precision: Precision, metadata: dict[str, str], path: Path) -> None:
    """Core ML stores a float weight in 16 bits by itself, where it computes in them."""
    weights = Weights.INT8 if precision in ("int8", "w8") else Weights.FLOAT
    activations = torch.uint8 if precision == "int8" else torch.float32
    network = network_for(source, Form(weights=weights, activations=activations, planar=True))
    try:
        model = _converted(network, source, in_half=precision != "fp32")
        model.short_description = source.summary
        for port in source.card.inputs:
            model.input_description[port.name] = source.input_descriptions.get(port.name, "")
        model.user_defined_metadata.update(metadata)
        model.save(str(path))
    except RuntimeError as error:
        if "MIL FileWriter" in str(error):  # coremltools' word for a write that failed
            raise OSError(f"The Core ML weights could not be written. Is the disk full? {error}") from None
        raise
    (path / "executorch_debug_handle_mapping.json").unlink(missing_ok=True)  # for a debugger; no part of the model


def _converted(network: Network, source: ExportSource, in_half: bool) -> ct.models.MLModel:
    program = torch.export.export(network, network.example).run_decompositions(_DECOMPOSITIONS)
    for node in program.graph.nodes:
        # Of all that is known about a node, only its stack trace reaches the operations that are made from it.
        paths = (path for path, _ in node.meta.get("nn_module_stack", {}).values())
        node.meta["stack_trace"] = _BODY if any(path in network.body_paths for path in paths) else "head"
    passes = ct.PassPipeline.DEFAULT
    passes.remove_passes(["common::fuse_linear_bias"])  # it crashes on a head with one output
    image, *others = source.card.inputs
    return ct.convert(
        program,
        inputs=[
            ct.ImageType(name=image.name, shape=network.example[0].shape, color_layout=ct.colorlayout.RGB),
            *(ct.TensorType(name=port.name, shape=port.shape, dtype=np.float32) for port in others),
        ],
        outputs=[ct.TensorType(name=port.name, dtype=np.float32) for port in source.card.outputs],
        minimum_deployment_target=ct.target.iOS17,
        compute_precision=ct.transform.FP16ComputePrecision(_in_body) if in_half else ct.precision.FLOAT32,
        pass_pipeline=passes,
        skip_model_load=True,
    )


def _in_body(op: ct.converters.mil.Operation) -> bool:
    return _BODY in op.scopes.get(ScopeSource.EXIR_STACK_TRACE, ())
