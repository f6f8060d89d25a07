"""Reading an RBM as a model of sites that interact (Tubiana, Cocco and Monasson 2019): sparse motifs, and couplings.

A site is a one-hot code, as of a letter in an aligned sequence, or else one column.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax._checks import as_floats
from gated_jax._precision import float_type
from gated_jax._types import Scalar
from gated_jax.energy.bipartite import Bipartite, row_shares
from gated_jax.energy.rbm import RBM, normalise_hidden
from gated_jax.energy.sites import Part, parts

__all__ = ["couplings", "couplings_from", "hidden_covariance", "squared_l1"]

_STATES_AT_ONCE = 128


def squared_l1(cost: Scalar) -> Callable[[Bipartite, Array], Array]:
    """A squared L1 penalty that makes each hidden unit's weights a sparse motif (Tubiana et al. 2019).

    It is `cost / (2 sites states) * sum_h (sum_ia |W_iah|)^2`, over sites i and their states a, which presses hardest
    on the units whose weights are largest. The weights of `DReLU` units are taken at the scale where each has variance
    1 over the batch, so training gains nothing by trading weights for scale, and need not call `rbm.normalise_hidden`.
    One-hot hidden units, such as a mixture's components, are spared.

    Args:
        cost: The coefficient. The paper takes 0.25 for families of proteins, and 0.025 for lattice proteins.

    Returns:
        `(model, v) -> scalar`, for an `RBM` and a batch of its rows: a `penalty` for `contrastive.learner`.
    """
    if isinstance(cost, int | float) and not cost >= 0:
        raise ValueError(f"`cost` must be at least 0, not {cost}")

    def penalty(model: Bipartite, v: Array) -> Array:
        if not isinstance(model, RBM):
            raise ValueError(f"`squared_l1` needs an `RBM`, not {type(model).__name__}")
        weights = normalise_hidden(model, v.reshape(-1, v.shape[-1])).weights
        charged = np.concatenate([np.full(part.size, not part.one_hot) for part in parts(model.hidden, model.sizes[1])])
        return (jnp.abs(weights).sum(0, float_type(model)) ** 2 * charged).sum() * cost / (2 * model.sizes[0])

    return penalty


def couplings(
    model: RBM,
    v: Shaped[ArrayLike, "rows visible"],
    *,
    weights: Shaped[ArrayLike, " rows"] | None = None,
    gap: int | None = None,
    corrected: bool = True,
) -> Float[Array, "sites sites"]:
    """Scores how strongly each pair of sites interacts under an RBM. In a family of proteins, the highest are contacts.

    A site is a one-hot code, or else one column. The effective coupling
    `J_ij(a, b) = sum_hk W_iah E[Cov(h, k | v)] W_jbk` is minus the free energy's Hessian, averaged over the rows
    (Tubiana et al. 2019). It is put in the zero-sum gauge, where a binary unit counts as a site with two states and a
    real one is left as it is. A pair's score is the Frobenius norm `F_ij` of its block, less the average product
    correction `F_i. F_.j / F_..` (Dunn et al. 2008), whose means leave out the diagonal.

    Args:
        model: An `RBM` with any types of units.
        v: Rows of data.
        weights: How much each row counts. By default all count alike.
        gap: A state of the one-hot sites to leave out of the norm, since an alignment's gaps come in runs.
        corrected: Whether to subtract the average product. It needs many sites: of two, it leaves 0.

    Returns:
        Symmetric scores, with 0 on the diagonal.
    """
    return couplings_from(model, hidden_covariance(model, v, weights=weights), gap=gap, corrected=corrected)


def hidden_covariance(
    model: Bipartite, v: Shaped[ArrayLike, "rows visible"], *, weights: Shaped[ArrayLike, " rows"] | None = None
) -> Float[Array, "hidden hidden"]:
    """The hidden units' conditional covariance averaged over data, `E[Cov(h | v)]`: all that `couplings` needs of data.

    Args:
        model: An `RBM`, or any other `Bipartite` model.
        v: Rows of data.
        weights: How much each row counts. By default all count alike.

    Returns:
        A matrix for `couplings_from`. It is diagonal, except for a block for each one-hot code. It holds only at this
        model's scale of `DReLU` units.
    """
    v = as_floats("v", v, model.sizes[0])
    return _hidden_covariance(model, v, row_shares(weights, v))


def couplings_from(
    model: RBM, covariance: Shaped[ArrayLike, "hidden hidden"], *, gap: int | None = None, corrected: bool = True
) -> Float[Array, "sites sites"]:
    """Scores how strongly each pair of sites interacts under an RBM, from its hidden covariance instead of data.

    A pair's score is the Frobenius norm of its block of `J = W covariance W'` in the zero-sum gauge, less the average
    product correction. `couplings` has the details.

    Args:
        model: An `RBM` with any types of units.
        covariance: This model's `hidden_covariance`.
        gap: A state of the one-hot sites to leave out of the norm, such as an alignment's gap.
        corrected: Whether to subtract the average product. It needs many sites: of two, it leaves 0.

    Returns:
        Symmetric scores, with 0 on the diagonal.
    """
    if np.shape(covariance) != (wanted := (model.sizes[1],) * 2):
        raise ValueError(f"`covariance` must have shape {wanted}, not {np.shape(covariance)}")
    states = min((part.width for part in parts(model.visible, model.sizes[0]) if part.one_hot), default=0)
    if gap is not None and gap not in range(states):
        known = f"from 0 to {states - 1}" if states else "and this model has none"
        raise ValueError(f"`gap` must be a state of the one-hot sites, {known}: it is {gap}")
    return _scores(model, jnp.asarray(covariance), gap, corrected)


@jax.jit
@jax.default_matmul_precision("highest")
def _hidden_covariance(model: Bipartite, v: Array, shares: Array) -> Array:
    """The covariance is the slope of the mean. Sites are independent, so one probe serves a unit of every site."""
    layer = parts(model.hidden, model.sizes[1])
    site = _site_numbers(layer, [part.width for part in layer])
    place = np.concatenate([np.arange(part.size) % part.width for part in layer])
    pre_activation = model.hidden_drive(v)

    def slope(probed: Array) -> Array:
        probe = jnp.broadcast_to(jnp.equal(place, probed), pre_activation.shape).astype(pre_activation.dtype)
        return shares @ jax.jvp(model.hidden.mean, (pre_activation,), (probe,))[1]

    return jnp.where(jnp.equal(site[:, None], site), jax.lax.map(slope, jnp.arange(place.max() + 1))[place], 0)


@functools.partial(jax.jit, static_argnames=("gap", "corrected"))
@jax.default_matmul_precision("highest")
def _scores(model: RBM, covariance: Array, gap: int | None, corrected: bool) -> Array:
    layer = parts(model.visible, model.sizes[0])
    blocks = [_zero_sum(part, model.weights.astype(float_type(model)), gap) for part in layer]
    rows = jnp.concatenate([block.reshape(-1, model.sizes[1]) for block in blocks])
    site, count = _site_numbers(layer, [block.shape[1] for block in blocks]), sum(map(len, blocks))
    by_site = functools.partial(jax.ops.segment_sum, segment_ids=site, num_segments=count, indices_are_sorted=True)
    # A few rows of J at a time: all of it would take 440 MB at 500 sites of 21 states.
    squares = by_site(
        jax.lax.map(lambda row: by_site((rows @ row) ** 2), rows @ covariance, batch_size=_STATES_AT_ONCE)
    )
    apart = 1 - jnp.eye(count, dtype=squares.dtype)
    norms = jnp.sqrt((squares + squares.T) / 2) * apart
    if not corrected:
        return norms
    sums, total = norms.sum(1), norms.sum()
    return norms - apart * jnp.outer(sums, sums) * jnp.where(total > 0, count / max(count - 1, 1) / total, 0)


def _zero_sum(part: Part, weights: Array, gap: int | None) -> Array:
    """`(sites, states, hidden)`: the input from each state of a site, less the mean over its states."""
    block = weights[part.span].reshape(part.sites, part.width, -1)
    if part.levels:
        block = (part.states - part.states.mean(0)).astype(block.dtype) @ block
    return jnp.delete(block, gap, 1) if part.one_hot and gap is not None else block


def _site_numbers(layer: list[Part], lengths: list[int]) -> np.ndarray:
    """Counts the sites, each as many times as its part's length says."""
    repeats = np.repeat(lengths, [part.sites for part in layer])
    return np.arange(len(repeats)).repeat(repeats)
