"""Load a saved file and run it."""

from abc import abstractmethod

from pydantic import BaseModel

from portion_toolkit.inference.estimator import NetworkEstimator


class Operators(BaseModel):
    """What the saved file is made of."""

    accelerator: str
    off_accelerator: dict[str, int]  # how many of each operator run elsewhere
    faults: list[str]  # reasons not to ship the file, whatever it answers here


class Runner(NetworkEstimator):
    real_runtime = True  # False where our evaluator stands in, whose time means nothing

    @abstractmethod
    def operators(self) -> Operators: ...
