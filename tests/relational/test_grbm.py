import jax
import numpy as np
import optax
import pytest
from scipy.signal import correlate2d
from scipy.special import log_softmax

from gated_jax import gating, training, units
from gated_jax.energy import contrastive, rbm
from gated_jax.relational import grbm
from tests.helpers import KEY, assert_close, binary_states, dense_tensor, normal, random_gate, randomised


def log_p(gate, x):
    """`log p(y | x)` for every binary y, by summing over every h."""
    ys, hs = map(binary_states, gate.sizes[1:])
    scores = (
        np.einsum("ijk,i,aj,bk->ab", dense_tensor(gate.core, 2), x, ys, hs)
        + (ys @ gate.biases[1])[:, None]
        + hs @ gate.biases[2]
    )
    return log_softmax(np.logaddexp.reduce(np.asarray(scores), 1))


@pytest.mark.parametrize("core", ["dense", "tucker", "factored", "rotational"])
def test_the_conditional_likelihood_equals_enumeration(core):
    model, x = grbm.gated_rbm(random_gate(core, units=units.Bernoulli())), normal(0, 2, 5)
    found = jax.jit(lambda model: -rbm.free_energy(model.given(x), binary_states(3)[:, None]))(model)
    assert_close(log_softmax(np.asarray(found), 0).T, np.array([log_p(model, row) for row in x]))


def test_contrastive_divergence_learns_a_conditional_distribution(rng):
    truth, x = random_gate(units=units.Bernoulli()), 3 * normal(0, 4, 5)
    exact = np.array([log_p(truth, row) for row in x])
    y = np.concatenate([binary_states(3)[rng.choice(8, 3000, p=np.exp(row))] for row in exact])
    start = grbm.gated_rbm(gating.factored(KEY, (5, 3, 2), factors=8, units=units.Bernoulli()))
    learner = contrastive.learner(optax.adam(optax.linear_schedule(0.05, 0, 600)), contrastive.cd(3))
    model = training.fit(KEY, learner, start, (x.repeat(3000, 0), y), steps=600, batch_size=200).params
    before, after = (
        (np.exp(exact) * (exact - [log_p(each, row) for row in x])).sum(1).mean() for each in (start, model)
    )
    assert after < 0.03 < 0.3 < before


def test_an_untied_gate_has_no_view():
    with pytest.raises(ValueError, match="untied"):
        grbm.view(random_gate(tied=False), {0: normal(0, 5)})


CONVOLUTIONAL = randomised(lambda: gating.convolutional(KEY, (2, 1, 3), factors=4, window=(3, 5)))


def responses(image, bank):
    filters = np.reshape(bank, (3, 5, -1, 4))
    maps = [[correlate2d(image[..., c], filters[..., c, f], "same") for c in range(image.shape[-1])] for f in range(4)]
    return np.moveaxis(np.sum(maps, 1), 0, -1)


def maps_by_hand(x, y):
    (wx, wy, wh), (*_, bh) = jax.device_get((CONVOLUTIONAL.core.inward, CONVOLUTIONAL.biases))
    return (responses(x, wx) * responses(y, wy)) @ wh.T + bh


def test_a_convolutional_gate_slides_and_its_pre_activations_come_from_one_energy():
    x, y, h = (normal(layer, 2, 5, 7, channels) for layer, channels in enumerate((2, 1, 3)))
    assert_close(
        gating.drive(CONVOLUTIONAL, x, y, None), np.array([maps_by_hand(*pair) for pair in zip(x, y, strict=True)])
    )
    slopes = jax.jit(jax.grad(lambda *states: -gating.energy(CONVOLUTIONAL, *states).sum(), (0, 1)))(x, y, h)
    assert_close(slopes, (gating.p(CONVOLUTIONAL, y, h) - x, gating.q(CONVOLUTIONAL, x, h) - y), 1e-3)


def test_max_pooling_lets_one_unit_of_a_block_on_in_an_image_of_any_size():
    model, x, y = grbm.pooled_rbm(CONVOLUTIONAL), 0.5 * normal(0, 5, 7, 2), 0.5 * normal(1, 5, 7, 1)
    odds = np.exp(maps_by_hand(x, y))[:4, :6].reshape(2, 2, 3, 2, 3).sum((1, 3))
    assert_close(jax.jit(grbm.pooled_features)(model, x, y), odds / (1 + odds))
    given, v, h = model.given(x), jax.device_put(y.ravel()), jax.device_put(normal(2, 72))
    assert_close(given.up(v) @ h, given.down(h) @ v, 1e-3)
    assert_close(
        rbm.free_energy(given, v), (y**2).sum() / 2 - y.sum() * model.biases[1][0] - np.log1p(odds).sum(), 1e-3
    )


def test_centred_filters_ignore_a_constant_added_to_a_layer():
    gate, x, y = grbm.centre_filters(random_gate("factored")), normal(0, 2, 5), normal(1, 2, 3)
    assert_close(gating.o(gate, x + 3, y - 2), gating.o(gate, x, y))
    assert_close(gating.q(gate, x, np.ones(gate.sizes[2])), np.tile(gate.biases[1], (2, 1)))
    with pytest.raises(ValueError, match="Dense"):
        grbm.centre_filters(random_gate("dense"))
