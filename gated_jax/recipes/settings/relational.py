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
        self.require("factors", "mappings", at_least=1)
        self.require("dropout", at_least=0, below=1)
        self.require("noise_level", at_least=0, below=math.inf if self.noise == "gaussian" else 1)
        if self.core == "rotational" and (self.factors or 0) % 2:
            raise InputError(f"--factors must be even for a rotational core, not {self.factors}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class GatedRbm(Settings):
    """A gated RBM, which learns the relation between pairs. Data: an .npz with x and y, one pair a row."""

    kind = "gated-rbm"

    factors: int = 400
    """Filters for each layer."""
    mappings: int | None = None
    """Binary units in h. By default 0.6 of the width of y, from 4 to 100."""
    sweeps: int = 1
    """The k of contrastive divergence."""
    learning_rate: float | None = None
    """Adam's first rate, which is halved by step 3,000. By default it follows the data's width."""
    weight_decay: float | None = None
    """AdamW's weight decay. By default it is stronger for fewer rows."""
    batch_size: int = 100
    """Pairs in a step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("factors", "mappings", "sweeps", at_least=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GatedSoftmax(Settings):
    """A gated softmax classifier. Data: an .npz with x and label, one example a row."""

    kind = "gated-softmax"

    steps: int = 3_000
    """The total number of steps, counting those already taken in the run's folder."""
    hidden: int = 100
    """Binary hidden units, which are summed out."""
    factors: int = 200
    """Filters for each layer, or 0 for the full tensor."""
    noise_level: float = 0.3
    """The deviation of Gaussian noise on the standardised inputs, in training."""
    learning_rate: float = 0.003
    """Adam's first rate, which is halved by step 1,000."""
    weight_decay: float | None = None
    """AdamW's weight decay. By default it is stronger for fewer rows."""
    batch_size: int = 100
    """Rows in a step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("hidden", at_least=1)
        self.require("factors", "noise_level", at_least=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GatedClustering(Settings):
    """Gated clustering. Data: a matrix, or an .npz with x and optionally a second modality y."""

    kind = "gated-clustering"

    steps: int = 3_000
    """The total number of steps, counting those already taken in the run's folder."""
    clusters: int = 10
    """The number of clusters."""
    hidden: int = 4
    """The units that place a row within its cluster."""
    factors: int = 100
    """Filters for each layer."""
    noise_level: float = 0.3
    """The deviation of Gaussian noise on the standardised inputs, in training."""
    learning_rate: float = 0.005
    """Adam's first rate, which is halved by step 1,500."""
    batch_size: int = 100
    """Rows in a step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("clusters", "hidden", "factors", at_least=1)
        self.require("noise_level", at_least=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fcrbm(Settings):
    """A style-gated conditional RBM, which generates motion. Data: a matrix of frames, an .npz of clips, or BVH."""

    kind = "fcrbm"

    steps: int = 4_000
    """The total number of steps, counting those already taken in the run's folder."""
    order: int = 6
    """The past frames that it sees."""
    hidden: int = 100
    """Binary hidden units."""
    factors: int = 100
    """Filters in each of its three connections."""
    sweeps: int = 1
    """The k of contrastive divergence."""
    noise_level: float = 0.3
    """The deviation of noise on the standardised past. More makes long samples steadier, and predictions worse."""
    learning_rate: float = 0.003
    """Adam's first rate, which is halved by step 1,500."""
    batch_size: int = 100
    """Frames in a step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("order", "hidden", "factors", "sweeps", at_least=1)
        self.require("noise_level", at_least=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pyramid(Settings):
    """A predictive gating pyramid, which continues sequences. Data: an .npz of clips, or a matrix of frames."""

    kind = "pyramid"

    steps: int = 4_000
    """The total number of steps, counting those already taken in the run's folder."""
    mappings: tuple[int, ...] = (32, 16)
    """The mapping units of each layer. One layer assumes constant motion, and two constant acceleration."""
    factors: int | None = None
    """Filters in each layer. By default from 64 to 400, following a frame's size."""
    ahead: int = 3
    """The frames that training predicts."""
    reconstruction_steps: int = 1_500
    """Steps as a stack of gated autoencoders, before `--steps` of prediction."""
    learning_rate: float = 0.003
    """Adam's first rate, which is halved by step 2,000."""
    batch_size: int = 100
    """Runs of frames in a step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("factors", "ahead", at_least=1)
        self.require("reconstruction_steps", at_least=0)
        if min(self.mappings, default=0) < 1:
            raise InputError(f"--mappings must be one or more positive sizes, not {self.mappings}")
