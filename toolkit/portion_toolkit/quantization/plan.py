"""What a model tells the exporter about itself."""

from dataclasses import dataclass
from typing import Literal

# "static": its body is one `Chain`, whose activations have int8 ranges of their own.
# "dynamic": its body's linear layers may round each token to 8 bits as it comes, and their weights already
#   lie on the codes of `weights.int8_weight`.
# "weights": it was not trained for int8, so the exporter finds out which weights can be stored in 8 bits.
Scheme = Literal["static", "dynamic", "weights"]

VIT_FAILURES = (("executorch", "fp16"),)  # its answers are not finite


@dataclass(frozen=True, kw_only=True)
class ExportPlan:
    """Parts are named as `get_submodule` takes them. All that is not in the body stays in float32."""

    body: tuple[str, ...] = ()  # the parts that may be quantized, or run in 16 bits
    scheme: Scheme = "weights"
    spared: tuple[str, ...] = ()  # layers of the body whose weights must not be rounded to 8 bits
    dropped: tuple[str, ...] = ()  # parts that only training uses
    known_failures: tuple[tuple[str, str], ...] = ()  # targets and precisions that `auto` does not try
    # For "static": the chain reads (pixel - zero) * scale, and the model's `head` reads it and the other inputs.
    pixel_zero: int = 0
    pixel_scale: float = 1.0
