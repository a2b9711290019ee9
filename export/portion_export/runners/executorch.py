"""The ExecuTorch runtime, with XNNPACK."""

from collections import Counter
from importlib.metadata import version
from pathlib import Path

import torch
from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
from executorch.runtime import Program, Runtime

from portion_export.runners import Operators, Runner
from portion_toolkit.artifact.card import CARD_KEY, parse_card
from portion_toolkit.errors import InputError
from portion_toolkit.inference.estimator import Inputs, Outputs

# The portable kernel for one of these takes longer than the whole delegated network.
_HEAVY = {"aten::convolution", "aten::addmm", "aten::mm", "aten::bmm", "aten::linear"}

_pool: list[int] = []  # its size, once it has one


def open_program(data: bytes, threads: int = 1) -> Program:
    """Loaded programs point into the process's one thread pool, so it is sized once, before the first."""
    if not _pool:
        _unsafe_reset_threadpool(threads)
        _pool.append(threads)
    if _pool != [threads]:
        raise InputError(f"ExecuTorch already runs on {_pool[0]} threads in this process, and cannot change.")
    return Runtime.get().load_program(data)


class ExecuTorchRunner(Runner):
    runtime = f"ExecuTorch {version('executorch')} with XNNPACK"

    def __init__(self, path: Path, threads: int) -> None:
        self.data = path.read_bytes()
        self.program = open_program(self.data, threads)
        has_card = CARD_KEY in self.program.method_names
        self.card = parse_card(self.program.load_method(CARD_KEY).execute([])[0] if has_card else None, path)
        self.method = self.program.load_method("forward")

    def run(self, inputs: Inputs) -> Outputs:
        # The runtime ignores strides, silently.
        values = self.method.execute([torch.from_numpy(each).contiguous() for each in inputs.values()])
        return {port.name: value.numpy() for port, value in zip(self.card.outputs, values, strict=True)}

    def operators(self) -> Operators:
        from executorch.exir._serialize._program import deserialize_pte_binary
        from executorch.exir.schema import KernelCall

        plan = next(plan for plan in deserialize_pte_binary(self.data).program.execution_plan if plan.name == "forward")
        calls = [instruction.instr_args for chain in plan.chains for instruction in chain.instructions]
        portable = Counter(plan.operators[call.op_index].name for call in calls if isinstance(call, KernelCall))
        faults = [f"{portable[name]} {name} run outside XNNPACK" for name in sorted(_HEAVY & portable.keys())]
        return Operators(accelerator="XNNPACK", off_accelerator=portable, faults=faults)
