"""The settings of the energy-based models' recipes."""

from typing import Annotated, Literal

from gated_jax.errors import InputError
from gated_jax.recipes.settings.base import Count, NonNegative, Positive, Range, Settings, TableSettings


class Hopfield(Settings):
    """A Hopfield network, which stores patterns and recalls them from damaged copies. Data: a two-valued matrix."""

    kind = "hopfield"

    steps: Count = 1
    """One step stores every pattern, and more change nothing."""
    rule: Literal["pseudo-inverse", "storkey", "hebb"] = "pseudo-inverse"
    """The storage rule. Hebb's and Storkey's fail on patterns that resemble each other, as real ones do."""


class Rbm(TableSettings):
    """A restricted Boltzmann machine, which learns the distribution of rows. Data: a table or a matrix, in which
    values may be missing; or aligned sequences, as FASTA, A2M or Stockholm."""

    kind = "rbm"
    free_on_resume = ("temperatures", "blend", *TableSettings.free_on_resume)

    steps: Count | None = None  # type: ignore[assignment]
    """The total number of steps. By default 10,000, or with anchored chains 4,000 to 12,000 by size."""
    visible: Literal["auto", "binary", "gaussian"] = "auto"
    """The visible units. `auto` makes two-valued data and columns of 0 and 1 binary, and the rest Gaussian. `binary`
    also takes values from 0 to 1, as probabilities."""
    hidden: Count | None = None
    """Hidden units. By default from 16 to 500, more for more and wider rows."""
    hidden_units: Literal["bernoulli", "drelu"] = "bernoulli"
    """Their type. Double ReLU units are real-valued, and learn their own non-linearity."""
    chains: Literal["anchored", "pcd", "cd", "tempering"] | None = None
    """How the model's own states are drawn. The default, `anchored`, starts the model as a fitted mixture and keeps
    the weights of separate modes right. `pcd` is quicker, and suits images and features."""
    components: Count | None = None
    """The size of that mixture. By default validation chooses it."""
    blend: bool = True
    """Whether the density of real columns is mixed with Gaussians of full covariance, as far as validation prefers
    those. Without it, likelihoods and samples are the RBM's alone."""
    sweeps: Count = 1
    """Gibbs sweeps for each update."""
    sparsity: Annotated[float, Range(above=0, below=1)] | None = None
    """A mean activity to hold the hidden units near."""
    squared_l1: NonNegative | None = None
    """The cost of a penalty that makes each hidden unit's weights sparse. By default it follows the data's size."""
    learning_rate: Positive | None = None
    """Adam's rate. By default it follows the data's width and type."""
    prior: Positive | None = None
    """The deviation of a Gaussian prior on the weights, against overfitting. By default it follows the data's type."""
    weighted: bool = True
    """Whether close relatives in an alignment count as one."""
    batch_size: Count = 100
    """Rows in a step, and the number of persistent chains."""
    temperatures: Count | None = None
    """Steps on each path of annealed importance sampling, where the likelihood cannot be summed exactly. By default
    5,000, or down to 2,000 for a large model with anchored chains."""

    def for_layer(self, width: int, rows: float, *, real: bool = False, aligned: bool = False) -> "Rbm":
        """With the defaults for a visible layer of this width and type, and for so many rows."""
        if self.sparsity and self.hidden_units != "bernoulli":
            raise InputError("--sparsity needs Bernoulli hidden units")
        if real and self.hidden_units != "bernoulli":
            raise InputError("real-valued columns need Bernoulli hidden units, or their density might have no bound")
        if self.chains not in (None, "anchored"):
            if self.components:
                raise InputError(f"--components needs anchored chains, not {self.chains}")
            return self.with_defaults(
                steps=10_000,
                hidden=_clipped(min(4 * width, rows // 2), 16, 500),
                squared_l1=0.0,
                learning_rate=min(0.02 / width**0.25, 0.01) / (3 if real else 1),
                prior=0.2 if aligned else 1.0 if real else 0.5,
            )
        hidden = self.hidden or _clipped(min(3 * width, rows // 2, max(200, rows // 100)), 16, 500)
        return self.with_defaults(
            chains="anchored",
            steps=_clipped(round(8e8 / (width * hidden), -3), 4000, 12_000),
            hidden=hidden,
            squared_l1=float(f"{(0.006 if aligned else 0.4) * width / rows:.2g}"),
            learning_rate=0.005 if real else 0.01,
            prior=0.25 if aligned else 2.0,
        )

    def temperatures_for(self, width: int) -> int:
        """As given, or else the default for a visible layer of this width."""
        weights = width * (self.hidden or 1) if self.chains == "anchored" else 1
        return self.temperatures or _clipped(round(2e8 / weights, -3), 2000, 5000)


def _clipped(count: float, least: int, most: int) -> int:
    return int(min(max(count, least), most))


class Dbn(TableSettings):
    """A deep belief network, which classifies and generates. Data: a labelled table, or an .npz with x and label."""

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
