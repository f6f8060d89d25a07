"""The pseudo-likelihood, which scores each site given all the others and so needs no `log Z`."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax._checks import as_floats
from gated_jax.energy.bipartite import Bipartite
from gated_jax.energy.rbm import check_data
from gated_jax.energy.sites import Part, parts


def pseudo_log_likelihood(model: Bipartite, v: Shaped[ArrayLike, "... visible"]) -> Float[Array, "..."]:
    """The exact pseudo-log-likelihood of each row, `sum_i log p(v_i | all other sites)` (Besag 1975).

    A site is a binary unit, or a one-hot code. This needs no `log Z`, but it is not a likelihood, and is usually much
    higher than one. It takes one evaluation of the hidden layer's log normaliser for each other state of each site, one
    after another, so its memory is that of `free_energy`.

    Args:
        model: A `Bipartite` model whose visible units are Bernoulli, spin, softmax or categorical, or a mixture of
            those. The hidden units may be of any type.
        v: Rows of states, not of means.

    Returns:
        The sum for each row, in nats.
    """
    for part in parts(model.visible, model.sizes[0]):
        if not part.levels:
            name = type(part.units).__name__
            raise ValueError(f"the pseudo-likelihood needs categorical or binary visible units, not {name}")
    check_data(model.visible, v, states=True)
    return _pseudo_log_likelihood(model, as_floats("v", v, model.sizes[0]))


@jax.jit
@jax.default_matmul_precision("highest")
def _pseudo_log_likelihood(model: Bipartite, v: Array) -> Array:
    pre_activation = model.hidden_drive(v)
    potential = model.hidden.potential(pre_activation)

    def of_part(part: Part) -> Array:
        def log_probability(first: Array) -> Array:
            units = first + jnp.arange(part.width)
            weights = jax.vmap(model.up, out_axes=-2)(jax.nn.one_hot(units, model.sizes[0], dtype=pre_activation.dtype))
            state, bias = v[..., units], model.visible_bias[..., units]

            def log_odds(shift: Array) -> Array:
                """Of the state that lies `shift` further round, against the site's own."""
                other = jnp.roll(state, shift, -1) if part.one_hot else int(part.states.sum()) - state
                changed = pre_activation + jnp.einsum("...s,...sh->...h", other - state, weights)
                return model.hidden.potential(changed) - potential + ((other - state) * bias).sum(-1)

            return jax.nn.log_sigmoid(-jax.nn.logsumexp(jax.lax.map(log_odds, jnp.arange(1, part.state_count)), 0))

        return jax.lax.map(log_probability, jnp.arange(part.start, part.span.stop, part.width)).sum(0)

    return jnp.stack([*map(of_part, parts(model.visible, model.sizes[0]))]).sum(0)
