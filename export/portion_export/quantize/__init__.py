"""From a float model to the network that a target converts, in fewer bits."""

from portion_export.quantize.form import Form, Network
from portion_export.quantize.plain import PlainNetwork
from portion_export.quantize.static import StaticNetwork
from portion_export.source import ExportSource


def network_for(source: ExportSource, form: Form) -> Network:
    network = StaticNetwork(source, form) if source.plan.scheme == "static" else PlainNetwork(source, form)
    return network.eval().requires_grad_(False)
