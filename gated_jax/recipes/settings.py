"""The settings of each recipe. They are the command's options too, so this module imports no JAX."""

import dataclasses
import math
from pathlib import Path
from typing import Any, ClassVar, Literal

from gated_jax.errors import InputError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """What every recipe takes."""

    kind: ClassVar[str]
    free_on_resume: ClassVar[tuple[str, ...]] = ("data", "test_data", "out", "steps")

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

    def __post_init__(self) -> None:
        self.require("seeds", "steps", at_least=1)
        self.require("seed", at_least=0, below=2**31)

    def require(
        self, *names: str, at_least: float = -math.inf, above: float = -math.inf, below: float = math.inf
    ) -> None:
        """Checks the range of those of these settings that are given."""
        bounds = {"at least": at_least, "above": above, "below": below}
        wanted = " and ".join(f"{word} {bound}" for word, bound in bounds.items() if math.isfinite(bound))
        for name in names:
            value = getattr(self, name)
            if value is not None and not (at_least <= value < below and value > above):
                raise InputError(f"--{name.replace('_', '-')} must be {wanted}, not {value}")

    def of_model(self) -> dict[str, Any]:
        """The settings that shape the result, and so must not change when a run resumes."""
        return {name: value for name, value in dataclasses.asdict(self).items() if name not in self.free_on_resume}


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


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hopfield(Settings):
    """A Hopfield network, which stores patterns and recalls them from damaged copies. Data: a two-valued matrix."""

    kind = "hopfield"

    steps: int = 1
    """One step stores every pattern, and more change nothing."""
    rule: Literal["pseudo-inverse", "storkey", "hebb"] = "pseudo-inverse"
    """The storage rule. Hebb's and Storkey's fail on patterns that resemble each other, as real ones do."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rbm(Settings):
    """A restricted Boltzmann machine, which learns the distribution of rows. Data: a matrix, binary or real-valued."""

    kind = "rbm"
    free_on_resume = (*Settings.free_on_resume, "temperatures")

    visible: Literal["auto", "binary", "gaussian"] = "auto"
    """The visible units. `auto` makes two-valued data and columns of 0 and 1 binary, and the rest Gaussian. `binary`
    also takes values from 0 to 1, as probabilities."""
    hidden: int | None = None
    """Hidden units. By default from 16 to 500, more for more and wider rows."""
    chains: Literal["pcd", "cd", "tempering"] = "pcd"
    """How the model's own states are drawn."""
    sweeps: int = 1
    """Gibbs sweeps for each update."""
    sparsity: float | None = None
    """A mean activity to hold the hidden units near."""
    learning_rate: float | None = None
    """Adam's first rate, which is halved by step 3,000. By default it follows the data's width and type."""
    prior: float | None = None
    """The deviation of a Gaussian prior on the weights, against overfitting. By default 0.5, or 1 for real values."""
    batch_size: int = 100
    """Rows in a step, and the number of persistent chains."""
    temperatures: int = 5_000
    """Steps of annealed importance sampling in each direction, where the likelihood cannot be summed exactly."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("hidden", "sweeps", "batch_size", "temperatures", at_least=1)
        self.require("learning_rate", "prior", above=0)
        self.require("sparsity", above=0, below=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dbn(Settings):
    """A deep belief network, which classifies and generates. Data: an .npz with x and label, one example a row."""

    kind = "dbn"

    steps: int = 2_000
    """The total number of fine-tuning steps, counting those already taken in the run's folder."""
    layers: tuple[int, ...] | None = None
    """The hidden layers' sizes, at least two. By default up to 500 500 2000, following the data's width."""
    layer_steps: int = 3_000
    """Steps of greedy training for each layer, before fine-tuning."""
    learning_rate: float | None = None
    """Adam's first rate for each layer; fine-tuning starts at a tenth of it. By default it follows the layers' size."""
    batch_size: int = 100
    """Rows in a step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("layer_steps", "batch_size", at_least=1)
        self.require("learning_rate", above=0)
        if self.layers is not None and (len(self.layers) < 2 or min(self.layers) < 1):
            raise InputError(f"--layers must be at least two positive sizes, not {self.layers}")


RECIPES: dict[str, type[Settings]] = {settings.kind: settings for settings in (Gae, Hopfield, Rbm, Dbn)}
