import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gated_jax.memory import addressing
from tests.helpers import assert_close, normal, sigmoid

MEMORY, KEYS = normal(0, 3, 5), normal(1, 2, 3)
WEIGHTS = np.random.default_rng(0).dirichlet(np.ones(5), 2).astype(np.float32)


def test_content_weights_are_a_softmax_of_cosines():
    cosines = [[k @ m / np.linalg.norm(k) / np.linalg.norm(m) for m in MEMORY.T] for k in KEYS]
    expected = np.exp(np.array([[2.0], [7.0]]) * cosines)
    assert_close(addressing.content(MEMORY, KEYS, np.array([2.0, 7.0])), expected / expected.sum(1, keepdims=True))


@pytest.mark.parametrize(("slot", "move"), [(0, -1), (4, 1), (1, 1), (2, 0), (3, 2), (1, -2)])
def test_a_shift_moves_the_way_that_it_says_and_wraps(slot, move):
    assert_close(addressing.shift(np.eye(5)[[slot]], np.eye(5)[[move + 2]]), np.eye(5)[[(slot + move) % 5]])


def test_an_even_number_of_moves_is_refused():
    with pytest.raises(ValueError, match="odd"):
        addressing.shift(WEIGHTS, np.ones((2, 2)))


def test_interpolation_sharpening_and_reading():
    assert_close(
        addressing.interpolate(WEIGHTS, 1 - WEIGHTS, np.array([1.0, 0.25])),
        np.array([WEIGHTS[0], 0.75 - WEIGHTS[1] / 2]),
    )
    powers = WEIGHTS ** np.array([[1.0], [3.0]])
    assert_close(addressing.sharpen(WEIGHTS, np.array([1.0, 3.0])), powers / powers.sum(1, keepdims=True))
    assert_close(
        addressing.read(MEMORY, WEIGHTS), np.array([sum(w[i] * MEMORY[:, i] for i in range(5)) for w in WEIGHTS])
    )


def test_all_heads_erase_before_any_adds():
    erase = sigmoid(normal(2, 2, 3))
    kept = np.prod([1 - np.outer(e, w) for e, w in zip(erase, WEIGHTS, strict=True)], 0)
    assert_close(addressing.write(MEMORY, WEIGHTS, erase, KEYS), MEMORY * kept + KEYS.T @ WEIGHTS)


@jax.jit
@jax.value_and_grad
def addressed(point):
    memory, key, previous, exponent = point
    weights = addressing.interpolate(addressing.content(memory, key, exponent), previous, jnp.zeros(2).at[0].set(1))
    weights = addressing.sharpen(weights, exponent)
    return addressing.read(addressing.write(memory, weights, key, key), weights).sum() + (weights**2).sum()


@pytest.mark.parametrize("exponent", [1.0, 1e6])
@pytest.mark.parametrize("zero", [(0,), (1,), (2,), (0, 1, 2)])
def test_values_and_gradients_are_finite_at_the_extremes(zero, exponent):
    point = [array * (index not in zero) for index, array in enumerate((MEMORY, KEYS, WEIGHTS))]
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(addressed((*point, np.full(2, exponent)))))
