"""A network of symbols as a model of text: what it costs to code one, and what it writes."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Float, Integer

from gated_jax._checks import check_indices, unless_nan
from gated_jax._types import Key, Scalar, Tree
from gated_jax.recurrent.networks import Recurrent
from gated_jax.recurrent.sequences import run, step_costs

_STRETCH = 1000
_LOGITS_AT_ONCE = 2**25


def bits(
    model: Recurrent,
    text: Integer[ArrayLike, " length"],
    *,
    context: int = 200,
    floor: Float[ArrayLike, " symbols"] | None = None,
) -> float:
    """The cross-entropy of a text under a recurrent network, in bits per symbol. It runs on the host.

    Every symbol is scored once, and the first is predicted after a symbol 0. Stretches of 1,000 are scored side by
    side, each after reading the `context` before it. That is a true code length, and differs from one unbroken pass
    only by what the network remembers for longer.

    Args:
        model: A network that predicts the next symbol.
        text: The symbols' ids. One out of range raises `InputError`.
        context: How many symbols to read, unscored, before each stretch.
        floor: A least probability for each symbol. The network shares out the rest: `floor + (1 - sum(floor)) p`.

    Returns:
        The mean of `-log2 p(symbol | earlier symbols)`.
    """
    text = np.asarray(text)
    if not len(text) or context < 0:
        raise ValueError("`text` cannot be empty, nor `context` negative")
    check_indices("the symbols in `text`", text, min(model.sizes[0], model.sizes[2]))
    if floor is not None and not (np.shape(floor) == model.sizes[2:] and np.min(floor) >= 0 and np.sum(floor) <= 1):
        raise ValueError(f"`floor` must be {model.sizes[2]} probabilities, whose sum is at most 1")
    rows = int(np.clip(_LOGITS_AT_ONCE // (_STRETCH * model.sizes[2]), 1, min(32, math.ceil(len(text) / _STRETCH))))
    places, total = _STRETCH * np.arange(rows)[:, None] + np.arange(-context, _STRETCH), 0.0
    for first in range(0, len(text), rows * _STRETCH):
        at = first + places
        inside = (at >= 0) & (at < len(text))
        x, y = np.where(at > 0, text.take(at - 1, mode="clip"), 0), text.take(at, mode="clip")
        total += float(_nats(model, x, y, inside, inside & (np.arange(context + _STRETCH) >= context), floor))
    return total / len(text) / math.log(2)


@jax.jit
@jax.default_matmul_precision("highest")
def _nats(model: Recurrent, x: Array, y: Array, mask: Array, counted: Array, floor: Array | None) -> Array:
    costs = step_costs(model.units, run(model, x, mask).drives, y, counted)
    if floor is not None:
        costs = jnp.where(counted, -jnp.logaddexp(jnp.log1p(-floor.sum()) - costs, jnp.log(floor)[y]), 0)
    return costs.sum()


def generate(
    key: Key, model: Recurrent, prompt: Integer[ArrayLike, " length"], count: int, *, temperature: Scalar = 1.0
) -> Integer[Array, " {count}"]:
    """Samples a continuation of a prompt from a recurrent network, each symbol from `softmax(logits / temperature)`.

    Args:
        key: A PRNG key.
        model: A network that predicts the next symbol.
        prompt: At least one symbol's id. One out of range raises `InputError`. Under `jit`, all that follow it are -1.
        count: How many symbols to generate.
        temperature: At 0, each symbol is the most probable one.

    Returns:
        The new symbols' ids, without the prompt.
    """
    if not np.size(prompt):
        raise ValueError("`prompt` must hold at least one symbol")
    check_indices("the symbols in `prompt`", prompt, model.sizes[0])
    return _generate(key, model, prompt, count, temperature)


@functools.partial(jax.jit, static_argnames="count")
def _generate(key: Key, model: Recurrent, prompt: ArrayLike, count: int, temperature: Scalar) -> Array:
    def write(carried: tuple[Array, Tree], key: Key) -> tuple[tuple[Array, Tree], Array]:
        logits, state = carried
        symbol = unless_nan((logits + temperature * jax.random.gumbel(key, logits.shape)).argmax(-1), logits)
        logits, _, state = run(model, symbol[:, None], state=state)
        return (logits[:, 0], state), symbol[0]

    logits, _, state = run(model, jnp.asarray(prompt)[None])
    return jax.lax.scan(write, (logits[:, -1], state), jax.random.split(key, count))[1]
