import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gated_jax.layers import Linear, lstm, unroll
from tests.helpers import assert_close, normal, sigmoid

LAYERS = jax.device_put({"a": Linear(normal(0, 3, 5), normal(1, 5)), "b": Linear(normal(2, 5, 3), None)})
START, INPUTS = jax.device_put((normal(3, 2, 3), normal(4, 4, 2, 5)))
MASK = np.array([[1, 1], [0, 1], [1, 1], [1, 0]])


def cell(layers, h, x):
    h = jnp.tanh(layers["b"](layers["a"](h) * x))
    return h, h**2


def hoisted(layers, h, xs):
    h, ys = unroll(cell, layers, h, xs, MASK)
    return h.sum() + jnp.sin(ys).sum()


def by_hand(layers, h, xs):
    total = 0
    for x, active in zip(xs, MASK, strict=True):
        new, y = cell(layers, h, x)
        h, total = jnp.where(active[:, None], new, h), total + jnp.sin(y).sum()
    return total + h.sum()


def test_values_and_two_orders_of_derivative_are_those_of_a_plain_loop():
    point = LAYERS, START, INPUTS
    direction = jax.tree.map(jnp.cos, point)

    def derivatives(function):
        return jax.jit(lambda: jax.jvp(jax.value_and_grad(function, (0, 1, 2)), point, direction))()

    assert_close(derivatives(hoisted), derivatives(by_hand), 1e-3)


def test_a_layer_that_is_called_twice_is_refused_and_not_given_a_wrong_gradient():
    def twice(layer, h, x):
        return layer(layer(h)), h

    with pytest.raises(ValueError, match="once"):
        jax.grad(lambda layer: unroll(twice, layer, START, INPUTS)[0].sum())(Linear(jnp.eye(3), None))


def test_the_lstm_follows_its_equations():
    (i, f, o, g), old = normal(0, 4, 2, 3), normal(1, 2, 3)
    new = sigmoid(f + 1) * old + sigmoid(i) * np.tanh(g)
    assert_close(lstm(jnp.concatenate([i, f, o, g], -1), jnp.array(old)), (sigmoid(o) * np.tanh(new), new))
