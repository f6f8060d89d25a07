"""The settings of the memory models' recipes."""

import dataclasses
from typing import Literal

from gated_jax.errors import InputError
from gated_jax.recipes.settings.base import Settings


@dataclasses.dataclass(frozen=True, kw_only=True)
class Memn2n(Settings):
    """A memory network, which answers questions. Data: stories in bAbI format, or bAbI's folder or archive."""

    kind = "memn2n"

    steps: int = 6_000
    """The total number of steps, counting those already taken in the run's folder."""
    tasks: tuple[int, ...] | None = None
    """The tasks to take from bAbI's folder or archive, for one joint model. By default, all that are there."""
    set: Literal["1k", "10k"] | None = None
    """Which of bAbI's two training sets to take from its folder or archive. By default 1k."""
    network: Literal["plain", "gated", "qrn"] = "plain"
    """The end-to-end memory network, the same with gated hops, or a query-reduction network, which reasons better."""
    hops: int = 3
    """How many times the memory is read."""
    size: int | None = None
    """The embeddings' dimension. By default 30, or 50 for `qrn`; and 30 more for a vocabulary of 100 or more."""
    memory: int = 50
    """How many of the latest facts are remembered."""
    tying: Literal["adjacent", "layer-wise"] = "adjacent"
    """How an end-to-end network's hops share their embeddings."""
    linear_steps: int | None = None
    """An end-to-end network's first steps, in which attention has no softmax. By default 500."""
    learning_rate: float = 0.01
    """Adam's first rate, which is halved by step 2,000."""
    batch_size: int = 32
    """Questions in a step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("hops", "size", "memory", at_least=1)
        self.require("linear_steps", at_least=0)
        if self.network == "qrn" and (self.linear_steps or self.tying != "adjacent"):
            raise InputError("--linear-steps and --tying are not for a query-reduction network")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ntm(Settings):
    """A neural Turing machine. Data: an .npz with sequences x, (rows, time, inputs), their bits y, and any mask."""

    kind = "ntm"

    steps: int = 3_000
    """The total number of steps, counting those already taken in the run's folder."""
    task: Literal["copy", "repeat-copy", "associative-recall", "ngrams", "priority-sort"] | None = None
    """The built-in task, by default copy. Its sequences are drawn afresh at each step."""
    controller: Literal["lstm", "feed-forward"] = "lstm"
    """The network that works the heads."""
    hidden: int = 100
    """The controller's units."""
    slots: int | None = None
    """The vectors in memory. By default 128, or as many as a sequence has steps."""
    width: int = 20
    """The length of each."""
    heads: int = 1
    """Read heads, and as many write heads. With none, it is a plain LSTM."""
    learning_rate: float = 0.005
    """Adam's first rate, which is halved by step 3,000."""
    batch_size: int = 4
    """Sequences in a step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("hidden", "slots", "width", at_least=1)
        self.require("heads", at_least=0)
        if self.task and self.data:
            raise InputError("give --task or --data, not both")
