"""Straight paths from a `Mixture` to a model, and samples that keep the weights of the model's modes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float

from gated_jax._checks import check_counts
from gated_jax._precision import float_type
from gated_jax._types import Key, Scalar, Tree
from gated_jax.energy.bipartite import Bipartite, gibbs, sample_missing
from gated_jax.energy.mixture import Mixture, independent

_FEWEST_CHAINS = 256
_MOST_PADDED = 4096  # weights of an anchor; with more, products with zeros would cost more than a compilation


class Seen(NamedTuple):
    """Visible states, with the hidden pre-activations at both ends of a path: one product each serves every `beta`."""

    v: Array
    at_base: Array
    at_model: Array


class Path(NamedTuple):
    """The models whose parameters lie between those of `base`, at `beta = 0`, and of `model`, at 1.

    `bends` are added to the hidden bias: a row for each of some evenly spaced `beta`, the only ones then to be used.
    """

    base: Mixture
    model: Bipartite
    bends: Array | None = None

    def see(self, v: Array) -> Seen:
        return Seen(v, self.base.hidden_drive(v), self.model.hidden_drive(v))

    def hidden_drive(self, seen: Seen, beta: Scalar) -> Array:
        pre_activation = _between(seen.at_base, seen.at_model, beta)
        if self.bends is None:
            return pre_activation
        return pre_activation + self.bends[jnp.round(beta * (len(self.bends) - 1)).astype(int)]

    def gain(self, seen: Seen, before: Scalar, after: Scalar) -> Array:
        """`F_before(v) - F_after(v)`, the log importance weight of a move along the path."""

        def curved(beta: Scalar) -> Array:
            visible, hidden = self._units(beta)
            return hidden.potential(self.hidden_drive(seen, beta)) - visible.self_energy(seen.v)

        slope = (seen.v * (self.model.visible_bias - self.base.visible_bias)).sum(-1)
        return curved(after) - curved(before) + slope * jnp.subtract(after, before)

    def sweep(self, key: Key, seen: Seen, beta: Scalar, known: Array | None = None) -> Array:
        """A Gibbs sweep at `beta`. With `known`, only the units where that is NaN move."""
        (hidden_key, visible_key), (visible, hidden) = jax.random.split(key), self._units(beta)
        h = hidden.sample(hidden_key, self.hidden_drive(seen, beta))
        pre_activation = _between(self.base.visible_drive(h), self.model.visible_drive(h), beta)
        return sample_missing(visible_key, visible, pre_activation, known)

    @jax.jit(inline=True)
    def anneal(self, key: Key, v: Array, betas: Array, known: Array | None = None) -> tuple[Array, Array]:
        """Takes samples at `betas[0]` to `betas[-1]`, and gives them with their log importance weights.

        The chains move under the `rounded` model. A move to it and one back keep the weights those of the true model.
        """
        fast = self._replace(model=self.model.rounded())

        def rounding(v: Array, beta: Array) -> Array:
            true, near = (self._units(beta)[1].potential(each.hidden_drive(each.see(v), beta)) for each in (self, fast))
            return true - near

        def step(carried: tuple[Array, ...], inputs: tuple[Key, Array, Array]) -> tuple[tuple[Array, ...], None]:
            (v, total, lost), (key, before, after) = carried, inputs
            gain = fast.gain(seen := fast.see(v), before, after) + lost
            # Kahan's sum: a plain float32 total would lose each small gain's last digits.
            return (fast.sweep(key, seen, after, known), total + gain, gain - ((total + gain) - total)), None

        v, betas = v.astype(dtype := float_type(self, v)), betas.astype(dtype)
        start = v, *[jnp.zeros(v.shape[:-1], float)] * 2
        (end, total, _), _ = jax.lax.scan(step, start, (jax.random.split(key, len(betas) - 1), betas[:-1], betas[1:]))
        return end, total if fast.model is self.model else total + (rounding(end, betas[-1]) - rounding(v, betas[0]))

    def forward(self, key: Key, chains: int, betas: Array, known: Array | None = None) -> tuple[Array, Array]:
        """Anneals exact samples of the base. The mean of their weights is an unbiased estimate of the model's `Z`.

        Its parts are compiled apart, so that paths of one shape, in either direction, share the program of `anneal`.
        """
        start_key, key = jax.random.split(key)
        rows = self.model.batch_shape if known is None else known.shape[:-1]
        v, log_weights = self.anneal(key, self.base.draw(start_key, (chains, *rows), known), betas, known)
        return v, log_weights + self.base.log_z(known)

    def _units(self, beta: Scalar) -> Tree:
        return _between((self.base.visible, self.base.hidden), (self.model.visible, self.model.hidden), beta)


def paths_to(model: Bipartite, base_bias: ArrayLike) -> list[Path]:
    """From the model's `anchor`, if it has one, and from independent units. Each finds modes that the other misses."""
    anchors = [model.anchor] if hasattr(model, "anchor") else []
    return [Path(base, model) for base in (*anchors, independent(model, base_bias))]


def matched(paths: list[Path]) -> list[Path]:
    """The same paths, with independent units as copies of one component, if that lets all share the anchor's shapes."""
    *anchored, plain = paths
    if not anchored or anchored[0].base.weights.size > _MOST_PADDED:
        return paths
    return [*anchored, plain._replace(base=plain.base.replace(weights=jnp.zeros_like(anchored[0].base.weights)))]


@jax.jit
def summarise(log_weights: Array) -> tuple[Array, Array, Array]:
    """The log of the chains' mean weight, its standard error, and the effective number of chains."""
    count = len(log_weights)
    effective = 1 / (jax.nn.softmax(log_weights, 0) ** 2).sum(0)
    error = jnp.sqrt(jnp.maximum(count / effective - 1, 0) / max(count - 1, 1))
    return jax.nn.logmeanexp(log_weights, 0), error, effective


def sample(
    key: Key,
    model: Bipartite,
    count: int,
    *,
    sweeps: int = 5000,
    base_bias: ArrayLike = 0.0,
    mean: bool = False,
) -> Float[Array, "{count} ... visible"]:
    """Samples visible states, with modes in their right proportions, by annealed importance sampling (Neal 2001).

    Chains are annealed to the model from independent units, and from its `anchor` (see `equilibrium.init`) if it has
    one. Those of the path that finds the larger `Z` are resampled by their importance weights, and then run on by Gibbs
    sampling. So two samples may share an ancestor. The annealing moves under `model.rounded()`, which the importance
    weights correct for exactly.

    Args:
        key: A PRNG key.
        model: An `RBM`, or any other `Bipartite` model.
        count: How many samples. At least 256 chains are run, unless the model has a distribution for each row.
        sweeps: Gibbs sweeps of each chain, of which the last fifth follow the resampling.
        base_bias: The independent units' bias. The training data's `base_rates` are a good choice.
        mean: Whether the last sweep gives the visible means, which look smoother.

    Returns:
        The samples, of shape `(count, *model.batch_shape, visible)`.
    """
    check_counts(count=count, sweeps=sweeps)
    anneal_key, *keys = jax.random.split(key, 4)
    chains, last = count if model.batch_shape else max(count, _FEWEST_CHAINS), max(sweeps // 5, 1)
    betas = jnp.linspace(0, 1, max(sweeps - last, 1) + 1)
    annealed = [path.forward(anneal_key, chains, betas) for path in matched(paths_to(model, base_bias))]
    return _resampled(keys, model, annealed, count=count, sweeps=last, mean=mean)


@jax.jit(static_argnames=("count", "sweeps", "mean"))
def _resampled(
    keys: list[Key], model: Bipartite, annealed: list[tuple[Array, Array]], *, count: int, sweeps: int, mean: bool
) -> Array:
    """The best path's chains, drawn by their weights and then run on."""
    pick_key, order_key, last_key = keys
    v, log_weights = map(jnp.stack, zip(*annealed, strict=True))
    log_z, error, _ = jax.vmap(summarise)(log_weights)
    best = jnp.argmax((log_z - 2 * error).reshape(len(v), -1).sum(1))
    # Evenly spaced draws, which repeat no chain while the weights are nearly equal.
    passed = jax.nn.softmax(log_weights[best], 0).cumsum(0)
    marks = (jax.random.permutation(order_key, count) + jax.random.uniform(pick_key)) / count
    search = jnp.vectorize(jnp.searchsorted, signature="(n),(m)->(m)")
    picked = jnp.moveaxis(search(jnp.moveaxis(passed, 0, -1), marks), -1, 0)
    return gibbs(last_key, model, jnp.take_along_axis(v[best], picked[..., None], 0, "clip"), sweeps=sweeps, mean=mean)


def _between(start: Tree, end: Tree, beta: Scalar) -> Tree:
    return jax.tree.map(lambda first, last: first + beta * (last - first), start, end)
