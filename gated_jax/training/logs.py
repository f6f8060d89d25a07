"""Callbacks that pass a run's records on."""

from collections.abc import Callable
from typing import Any

from gated_jax._types import Tree
from gated_jax.training.history import Record


def tensorboard(writer: Any) -> Callable[[Record, Tree], None]:
    """Builds a callback for `fit` that logs the scalar metrics to TensorBoard.

    A population's member `i` logs `loss/i`. Values that are not finite are left out.

    Args:
        writer: A `SummaryWriter`, of tensorboardX or of PyTorch. The callback neither flushes nor closes it.

    Returns:
        A function `(record, params) -> None`, for `fit`'s `callbacks`.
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
