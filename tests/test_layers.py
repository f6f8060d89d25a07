import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gated_jax import recurrent
from gated_jax.layers import Linear, lstm, unroll
from gated_jax.memory import ntm
from tests.families import FAMILIES, FRAMES
from tests.helpers import assert_close, normal, randomised, sigmoid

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


class Squared(Linear):
    def __call__(self, x):
        return x @ self.weights**2


SQUARE, GAIN = jax.device_put((Linear(0.5 * normal(5, 3, 3), normal(6, 3)), normal(7, 3)))
# From a layer and a vector of parameters: the `layers`, and the new h as a function of those and the old h.
OTHER_CELLS = {
    "calls twice": lambda layer, gain: (layer, lambda f, h: f(f(h))),
    "skips a layer": lambda layer, gain: ((layer, layer), lambda fs, h: fs[1](h)),
    "closes over a parameter": lambda layer, gain: (layer, lambda f, h: gain * f(h)),
    "holds other things": lambda layer, gain: ((layer, gain, jnp.sin), lambda fs, h: fs[2](fs[1] * fs[0](h))),
    "holds a subclass": lambda layer, gain: (Squared(layer.weights, None), lambda f, h: f(h)),
    "reads the weights": lambda layer, gain: (layer, lambda f, h: f(h) @ f.weights.T),
    "calls under vmap": lambda layer, gain: (layer, lambda f, h: jax.vmap(f)(h)),
    "calls in a loop": lambda layer, gain: (layer, lambda f, h: jax.lax.fori_loop(0, 2, lambda _, h: f(h), h)),
    "calls on one row": lambda layer, gain: (layer, lambda f, h: h * f(h[0])),
}


@pytest.mark.parametrize("name", OTHER_CELLS)
def test_any_cell_has_the_gradient_of_a_python_loop(name):
    def scanned(params):
        layers, advance = OTHER_CELLS[name](*params)
        return unroll(lambda fs, h, x: (jnp.tanh(advance(fs, h) + x), None), layers, START, xs)[0].sum()

    def looped(params):
        (layers, advance), h = OTHER_CELLS[name](*params), START
        for x in xs:
            h = jnp.tanh(advance(layers, h) + x)
        return h.sum()

    xs = normal(8, 2, 2, 3)
    # The inner `jit` has finished tracing by the time that it is differentiated, which a closure must survive.
    both = jax.jit(lambda params: (jax.grad(jax.jit(scanned))(params), jax.grad(looped)(params)))
    assert_close(*both((SQUARE, GAIN)))


def test_a_cells_own_fault_is_raised():
    with pytest.raises(ZeroDivisionError):
        unroll(lambda layer, h, x: (layer(h), 1 / 0), SQUARE, START, INPUTS)


@pytest.mark.parametrize(("kind", "run"), [("mrnn", lambda *given: recurrent.run(*given).drives), ("ntm", ntm.run)])
def test_sequence_models_share_a_cell_and_their_runs_sum_no_weight_gradient_in_the_loop(kind, run):
    def stepped(model):
        return unroll(type(model).step, model, model.start((2,)), FRAMES.swapaxes(0, 1))[1].swapaxes(0, 1)

    model = randomised(FAMILIES[kind].init)
    assert_close(jax.jit(stepped)(model), run(model, FRAMES))
    weights = model.fh.weights if kind == "mrnn" else model.heads.weights
    program = jax.jit(jax.grad(lambda model: run(model, FRAMES).sum())).lower(model).as_text()
    # Its gradient is one product over both time and batch.
    shapes = "|".join("x".join(map(str, shape)) for shape in (weights.shape, weights.shape[::-1]))
    assert re.search(rf"dot_general.*contracting_dims = \[0, 1\] x \[0, 1\].*-> tensor<({shapes})xf32>", program)


def test_the_lstm_follows_its_equations():
    (i, f, o, g), old = normal(0, 4, 2, 3), normal(1, 2, 3)
    new = sigmoid(f + 1) * old + sigmoid(i) * np.tanh(g)
    assert_close(lstm(jnp.concatenate([i, f, o, g], -1), jnp.array(old)), (sigmoid(o) * np.tanh(new), new))
