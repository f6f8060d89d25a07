"""The settings of the energy-based models' recipes."""

from typing import Annotated, Literal

from gated_jax.errors import InputError
from gated_jax.recipes.settings.base import Count, Positive, Range, Settings


class Hopfield(Settings):
    """A Hopfield network, which stores patterns and recalls them from damaged copies. Data: a two-valued matrix."""

    kind = "hopfield"

    steps: Count = 1
    """One step stores every pattern, and more change nothing."""
    rule: Literal["pseudo-inverse", "storkey", "hebb"] = "pseudo-inverse"
    """The storage rule. Hebb's and Storkey's fail on patterns that resemble each other, as real ones do."""


class Rbm(Settings):
    """A restricted Boltzmann machine, which learns the distribution of rows. Data: a matrix, binary or real-valued."""

    kind = "rbm"
    free_on_resume = ("temperatures",)

    visible: Literal["auto", "binary", "gaussian"] = "auto"
    """The visible units. `auto` makes two-valued data and columns of 0 and 1 binary, and the rest Gaussian. `binary`
    also takes values from 0 to 1, as probabilities."""
    hidden: Count | None = None
    """Hidden units. By default from 16 to 500, more for more and wider rows."""
    chains: Literal["pcd", "cd", "tempering"] = "pcd"
    """How the model's own states are drawn."""
    sweeps: Count = 1
    """Gibbs sweeps for each update."""
    sparsity: Annotated[float, Range(above=0, below=1)] | None = None
    """A mean activity to hold the hidden units near."""
    learning_rate: Positive | None = None
    """Adam's rate. By default it follows the data's width and type."""
    prior: Positive | None = None
    """The deviation of a Gaussian prior on the weights, against overfitting. By default 0.5, or 1 for real values."""
    batch_size: Count = 100
    """Rows in a step, and the number of persistent chains."""
    temperatures: Count = 5_000
    """Steps of annealed importance sampling in each direction, where the likelihood cannot be summed exactly."""


class Dbn(Settings):
    """A deep belief network, which classifies and generates. Data: an .npz with x and label, one example a row."""

    kind = "dbn"

    steps: Count = 2_000
    """The total number of fine-tuning steps, counting those already taken in the run's folder."""
    visible: Literal["auto", "binary", "gaussian"] = "auto"
    """The visible units. `auto` makes images and two-valued columns binary, and the rest Gaussian. `binary` takes each
    column's range as probabilities from 0 to 1."""
    layers: tuple[int, ...] | None = None
    """The hidden layers' sizes, at least two. By default up to 500 500 2000, following the data's width."""
    layer_steps: Count = 3_000
    """Steps of greedy training for each layer, before fine-tuning."""
    learning_rate: Positive | None = None
    """The layers' SGD takes 30 times this rate, and fine-tuning's Adam a tenth. Over Gaussian units the first layer's
    Adam takes 20 times it, over the root of the data's width. By default it follows the layers' size."""
    batch_size: Count = 100
    """Rows in a step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.layers is not None and (len(self.layers) < 2 or min(self.layers) < 1):
            raise InputError(f"--layers must be at least two positive sizes, not {self.layers}")
