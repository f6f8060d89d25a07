"""The settings of the gated models' recipes."""

import dataclasses
import math
from typing import Literal

from gated_jax.errors import InputError
from gated_jax.recipes.settings.base import Settings


@dataclasses.dataclass(frozen=True, kw_only=True)
class Gae(Settings):
    """A gated autoencoder, which learns the relation between pairs. Data: an .npz with x and y, one pair a row."""

    kind = "gae"

    core: Literal["factored", "rotational", "tucker", "dense"] = "factored"
    """How the three-way tensor is held."""
    factors: int | None = None
    """Filters for each layer. By default 400, or 32 for a Tucker core."""
    mappings: int | None = None
    """Units in h. By default 0.6 of the width of y, from 4 to 100: with more, h can copy y and ignore x."""
    reconstruct: Literal["x", "y", "both"] = "both"
    """Which inputs to rebuild. One that is never rebuilt cannot be predicted."""
    tied: bool = False
    """Drive each layer through the filters that read it. That suits orthogonal relations only."""
    noise: Literal["gaussian", "masking", "salt-and-pepper"] = "gaussian"
    """How the standardised inputs are corrupted in training."""
    noise_level: float = 0.0
    """The deviation of Gaussian noise, or the share of entries that the others change."""
    dropout: float = 0.0
    """The share of factors dropped at each step."""
    learning_rate: float | None = None
    """Adam's first rate, which is halved by step 3,000 and a tenth by 9,000. By default it follows the data's width."""
    weight_decay: float | None = None
    """AdamW's weight decay. By default it is stronger for fewer rows."""
    batch_size: int = 100
    """Pairs in a step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("factors", "mappings", "batch_size", at_least=1)
        self.require("learning_rate", above=0)
        self.require("weight_decay", at_least=0)
        self.require("dropout", at_least=0, below=1)
        self.require("noise_level", at_least=0, below=math.inf if self.noise == "gaussian" else 1)
        if self.core == "rotational" and (self.factors or 0) % 2:
            raise InputError(f"--factors must be even for a rotational core, not {self.factors}")
