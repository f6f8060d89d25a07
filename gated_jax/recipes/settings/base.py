"""The settings that all recipes share."""

import dataclasses
import math
from pathlib import Path
from typing import Any, ClassVar

from gated_jax.errors import InputError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """What every recipe takes."""

    kind: ClassVar[str]
    free_on_resume: ClassVar[tuple[str, ...]] = (
        "data",
        "test_data",
        "out",
        "steps",
        "devices",
        "mixed_precision",
        "save_seconds",
    )

    data: Path | None = None
    """Training data. Without it, the recipe's built-in task."""
    test_data: Path | None = None
    """Test data. Without it, a part of the training data is held out, the same for every seed."""
    out: Path | None = None
    """The run's folder, by default runs/MODEL. A run that is there is resumed."""
    seed: int = 0
    """The seed of the initial weights, the batches and the noise."""
    seeds: int = 1
    """How many models to train at once, from consecutive seeds."""
    steps: int = 10_000
    """The total number of steps, counting those already taken in the run's folder."""
    devices: int = 1
    """How many devices, or CPU cores as devices, share each batch or, with `--seeds`, the models."""
    mixed_precision: bool = False
    """Train with bfloat16 matrix products, for speed on a GPU or TPU. The weights stay float32."""
    save_seconds: float = 60.0
    """The time between checkpoints."""

    def __post_init__(self) -> None:
        self.require("seeds", "steps", "batch_size", "devices", at_least=1)
        self.require("learning_rate", above=0)
        self.require("weight_decay", "save_seconds", at_least=0)
        self.require("seed", at_least=0, below=2**31)

    def require(
        self, *names: str, at_least: float = -math.inf, above: float = -math.inf, below: float = math.inf
    ) -> None:
        """Checks the range of those of these settings that a recipe has, and that are given."""
        bounds = {"at least": at_least, "above": above, "below": below}
        wanted = " and ".join(f"{word} {bound}" for word, bound in bounds.items() if math.isfinite(bound))
        for name in names:
            value = getattr(self, name, None)
            if value is not None and not (at_least <= value < below and value > above):
                raise InputError(f"--{name.replace('_', '-')} must be {wanted}, not {value}")

    def of_model(self) -> dict[str, Any]:
        """The settings that shape the result, and so must not change when a run resumes."""
        return {name: value for name, value in dataclasses.asdict(self).items() if name not in self.free_on_resume}
