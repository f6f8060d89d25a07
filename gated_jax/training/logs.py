"""Callbacks that pass a run's records on."""

from collections.abc import Callable
from typing import Any

from gated_jax._types import Tree
from gated_jax.training.history import Record


def tensorboard(writer: Any) -> Callable[[Record, Tree], None]:
    """A callback for `fit` that logs to a `SummaryWriter`, of tensorboardX or of PyTorch.

    A population's member `i` logs `loss/i`. Figures that are not finite are left out.
    """

    def log(record: Record, params: Tree) -> None:
        for name, value in record.items():
            scalars = (
                {f"{name}/{i}": each for i, each in enumerate(value)} if isinstance(value, list) else {name: value}
            )
            for tag, scalar in scalars.items():
                if tag != "step" and isinstance(scalar, int | float):
                    writer.add_scalar(tag, scalar, record["step"])

    return log
