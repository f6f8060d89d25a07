"""The settings of the gated models' recipes."""

import math
from typing import Annotated, Literal

from gated_jax.errors import InputError
from gated_jax.recipes.settings.base import Count, NonNegative, Positive, Range, Settings, TableSettings, Whole


class Gae(Settings):
    """A gated autoencoder, which learns the relation between pairs. Data: an .npz with x and y, one pair a row."""

    kind = "gae"

    core: Literal["factored", "rotational", "tucker", "dense"] = "factored"
    """How the three-way tensor is held."""
    factors: Count | None = None
    """Filters for each layer. By default 400, or 32 for a Tucker core."""
    mappings: Count | None = None
    """Units in h. By default 0.6 of the width of y, from 4 to 100: with more, h can copy y and ignore x."""
    reconstruct: Literal["x", "y", "both"] = "both"
    """Which inputs to reconstruct. One that never is cannot be predicted."""
    tied: bool = False
    """Drive each layer through the filters that read it. That suits orthogonal relations only."""
    noise: Literal["gaussian", "masking", "salt-and-pepper"] = "gaussian"
    """How the standardised inputs are corrupted in training."""
    noise_level: NonNegative = 0.0
    """The deviation of Gaussian noise, or the share of entries that the others change."""
    dropout: Annotated[float, Range(at_least=0, below=1)] = 0.0
    """The share of factors dropped at each step."""
    learning_rate: Positive | None = None
    """Adam's rate. By default it follows the data's width."""
    weight_decay: NonNegative | None = None
    """AdamW's weight decay. By default it is stronger for fewer rows."""
    batch_size: Count | None = None
    """Pairs in a step. By default 200."""

    def __post_init__(self) -> None:
        super().__post_init__()
        Range(below=math.inf if self.noise == "gaussian" else 1, at_least=0).check("noise_level", self.noise_level)
        if self.core == "rotational" and (self.factors or 0) % 2:
            raise InputError(f"--factors must be even for a rotational core, not {self.factors}")


class GatedRbm(Settings):
    """A gated RBM, which learns the relation between pairs. Data: an .npz with x and y, one pair a row."""

    kind = "gated-rbm"

    factors: Count = 400
    """Filters for each layer."""
    mappings: Count | None = None
    """Binary units in h. By default 0.6 of the width of y, from 4 to 100."""
    sweeps: Count = 1
    """The k of contrastive divergence."""
    learning_rate: Positive | None = None
    """Adam's rate. By default it follows the data's width."""
    weight_decay: NonNegative | None = None
    """AdamW's weight decay. By default it is stronger for fewer rows."""
    batch_size: Count = 100
    """Pairs in a step."""


class GatedSoftmax(TableSettings):
    """A gated softmax classifier. Data: a labelled table, or an .npz with x and label."""

    kind = "gated-softmax"

    steps: Count = 3_000
    hidden: Count = 100
    """Binary hidden units, which are summed out."""
    factors: Whole = 200
    """Filters for each layer, or 0 for the full tensor."""
    noise_level: NonNegative = 0.3
    """The deviation of Gaussian noise on the standardised inputs, in training."""
    learning_rate: Positive = 0.003
    """Adam's rate."""
    weight_decay: NonNegative | None = None
    """AdamW's weight decay. By default it is stronger for fewer rows."""
    batch_size: Count = 100
    """Rows in a step."""


class GatedClustering(TableSettings):
    """Gated clustering. Data: a table, a matrix, or an .npz with x and optionally a second modality y."""

    kind = "gated-clustering"

    steps: Count = 3_000
    clusters: Count = 10
    """The number of clusters."""
    hidden: Count = 4
    """The units that place a row within its cluster."""
    factors: Count = 100
    """Filters for each layer."""
    noise_level: NonNegative = 0.3
    """The deviation of Gaussian noise on the standardised inputs, in training."""
    learning_rate: Positive = 0.005
    """Adam's rate."""
    batch_size: Count = 100
    """Rows in a step."""


class Fcrbm(Settings):
    """A style-gated conditional RBM, which generates motion. Data: a matrix of frames, an .npz of clips, or BVH."""

    kind = "fcrbm"

    steps: Count = 4_000
    order: Count = 6
    """The past frames that it sees."""
    hidden: Count = 100
    """Binary hidden units."""
    factors: Count = 100
    """Filters in each of its three connections."""
    sweeps: Count = 1
    """The k of contrastive divergence."""
    noise_level: NonNegative = 0.3
    """The deviation of noise on the standardised past. More makes long samples steadier, and predictions worse."""
    learning_rate: Positive = 0.003
    """Adam's rate."""
    batch_size: Count = 100
    """Frames in a step."""


class Pyramid(Settings):
    """A predictive gating pyramid, which continues sequences. Data: an .npz of clips, or a matrix of frames."""

    kind = "pyramid"

    steps: Count = 4_000
    mappings: tuple[int, ...] = (32, 16)
    """The mapping units of each layer. One layer assumes constant motion, and two constant acceleration."""
    factors: Count | None = None
    """Filters in each layer. By default from 64 to 400, following a frame's size."""
    ahead: Count = 3
    """The frames that training predicts."""
    reconstruction_steps: Whole = 1_500
    """Steps as a stack of gated autoencoders, before `--steps` of prediction."""
    learning_rate: Positive = 0.003
    """Adam's rate."""
    batch_size: Count = 100
    """Runs of frames in a step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.mappings, default=0) < 1:
            raise InputError(f"--mappings must be one or more positive sizes, not {self.mappings}")


class Graph(Settings):
    """A gate that completes a knowledge graph. Data: a table of head, relation and tail; or a folder or archive with
    train, valid and test files."""

    kind = "graph"

    steps: Count | None = None  # type: ignore[assignment]
    """The most steps, by default from 1,000 up, by the graph's size. Training ends sooner once validation stalls."""
    core: Literal["complex", "distmult", "tucker", "rescal"] = "complex"
    """ComplEx is the rotational core, DistMult the factored one, and the others are Tucker cores."""
    rank: Count | None = None
    """The length of an embedding. By default from 500 down to 32 as the entities grow, and 50 for a Tucker core."""
    n3: NonNegative | None = None
    """The weight of the penalty on the embeddings' cubes. By default it is larger for fewer triples an entity."""
    relation_weight: NonNegative = 0.0
    """The weight of predicting the relation, beside the head and the tail."""
    negatives: Whole | None = None
    """The random entities in each step's softmax, or 0 for all. By default all of up to 5,000, and else 1,024."""
    learning_rate: Positive | None = None
    """Adagrad's rate. By default 0.1, or 0.3 with random negatives."""
    batch_size: Count = 250
    """A step predicts about this many tails, and as many heads."""

    def for_graph(self, entities: int, triples: int) -> "Graph":
        """With the defaults for a graph of this size."""
        has_centre = self.core in ("tucker", "rescal")
        most = 500 if entities <= 500 else 200 if entities <= 5000 else 100 if entities <= 50_000 else 32
        negatives = 1024 * (entities > 5000) if self.negatives is None else self.negatives
        return self.with_defaults(
            steps=max(round(40 * triples // self.batch_size, -2), 1000),
            rank=min(most, 50) if has_centre else most,
            n3=float(f"{min(max(0.2 * entities / triples, 0.05 * (entities > 5000)), 0.1):.1g}"),
            negatives=negatives,
            learning_rate=0.3 if negatives else 0.1,
        )
