import functools

import jax
import numpy as np
import optax
import pytest

from gated_jax import gating, noise, training, units
from gated_jax.relational import gae
from tests.helpers import (
    CORES,
    KEY,
    assert_close,
    assert_same,
    dense_pre_activation,
    normal,
    random_gate,
    sigmoid,
    states,
)

GATE = random_gate(tied=False)
X, Y, H = states(GATE)


def loss(gate=GATE, batch=(X, Y), function=gae.loss, **options):
    return jax.jit(functools.partial(function, **options))(KEY, gate, batch)


def decoded(gate, x, y):
    """The pre-activations of x (eq. 17) and of y (eq. 18)."""
    h = sigmoid(dense_pre_activation(gate, [x, y, None], 2))
    return dense_pre_activation(gate, [x, y, h], 0), dense_pre_activation(gate, [x, y, h], 1)


def squared(output, target):
    return ((output - target) ** 2).sum(-1).mean() / 2


def cross_entropy(logits, target):
    return -(target * np.log(sigmoid(logits)) + (1 - target) * np.log(sigmoid(-logits))).sum(-1).mean()


@pytest.mark.parametrize("core", CORES)
def test_losses_are_equations_15_to_19(core):
    gate = random_gate(core, tied=False)
    on_x, on_y = map(squared, decoded(gate, X, Y), (X, Y))
    found = jax.jit(lambda gate: [gae.loss(KEY, gate, (X, Y), reconstruct=which) for which in ("x", "y", "both")])(gate)
    assert_close(found, [on_x, on_y, on_x + on_y])


def test_binary_layers_cost_their_cross_entropy():
    gate, x = random_gate(units=(units.Bernoulli(), units.Gaussian(), units.Bernoulli())), X > 0
    x_logits, y_mean = decoded(gate, x, Y)
    assert_close(loss(gate, (x, Y)), cross_entropy(x_logits, x) + squared(y_mean, Y))


@pytest.mark.parametrize(("target", "cost"), [(0, squared), (1, squared), (2, cross_entropy)])
def test_supervised_towards_each_layer_with_noise_on_the_others(target, cost):
    batch = X, Y, sigmoid(H)
    expected = cost(dense_pre_activation(GATE, [state + 1 for state in batch], target), batch[target])
    found = loss(batch=batch, function=gae.supervised_loss, target=target, noise=lambda key, state: state + 1)
    assert_close(found, expected)


@pytest.mark.parametrize("corrupt", [noise.gaussian(0.5), noise.masking(0.4), noise.salt_and_pepper(0.4)])
def test_encoder_and_decoder_see_one_noisy_copy_and_the_target_is_clean(corrupt):
    @jax.jit
    def loss_and_copies(key):
        copies = []

        def recorded(key, state):
            copies.append(corrupt(key, state))
            return copies[-1]

        return gae.loss(key, gate, (x, x), x_noise=recorded, y_noise=recorded), copies

    gate = random_gate(shared=True)
    x = states(gate)[0]
    found, copies = jax.device_get(loss_and_copies(KEY))
    assert not np.allclose(*copies)
    assert_close(found, sum(squared(output, x) for output in decoded(gate, *copies)))


def test_noise_reaches_only_its_own_input():
    assert_close(loss(y_noise=lambda key, y: y + 1), sum(map(squared, decoded(GATE, X, Y + 1), (X, Y))))


def test_dropout_masks_each_layers_factors_independently():
    @jax.jit
    def loss_and_masks(key):
        masks = []

        def recorded(key, factors):
            masks.append(noise.dropout(0.5)(key, jax.numpy.ones_like(factors)))
            return masks[-1] * factors

        return gae.loss(key, GATE, (X, Y), reconstruct="y", factor_noise=recorded), masks

    found, masks = jax.device_get(loss_and_masks(KEY))
    (wx, wy, wh), (_, out_y, out_h), (_, by, bh) = jax.device_get((GATE.core.inward, GATE.core.outward, GATE.biases))
    fx, fy = X @ wx * masks[0], Y @ wy * masks[1]
    fh = sigmoid((fx * fy) @ out_h.T + bh) @ wh * masks[2]
    assert_close(found, squared((fx * fh) @ out_y.T + by, Y))
    assert len({mask.tobytes() for mask in masks}) == 3


def test_an_analogy_applies_a_pairs_relation_to_another_input():
    other, h = normal(9, 7, 5), sigmoid(dense_pre_activation(GATE, [X, Y, None], 2))
    assert_close(jax.jit(gae.analogy)(GATE, X, Y, other), dense_pre_activation(GATE, [other, None, h], 1))
    assert_close(jax.jit(gae.reconstruct)(GATE, X, Y), decoded(GATE, X, Y)[1])


@pytest.mark.parametrize("core", ["factored", "rotational"])
def test_the_scores_gradient_is_the_reconstruction_less_y(core):
    gate = random_gate(core)
    score, slope = jax.jit(jax.vmap(jax.value_and_grad(gae.score, 2), (None, 0, 0)))(gate, X, Y)
    hidden = np.logaddexp(dense_pre_activation(gate, [X, Y, None], 2), 0).sum(-1)
    assert_close(score, hidden + Y @ np.asarray(gate.biases[1]) - (Y**2).sum(-1) / 2)
    assert_close(slope, decoded(gate, X, Y)[1] - Y)


@pytest.mark.parametrize("options", [{"tied": False}, {"shared": True}])
def test_filters_of_x_and_y_are_centred_and_scaled_to_their_mean_deviation(options):
    gate = random_gate(**options)
    normalised = jax.jit(gae.normalise_filters)(gate)
    for outward in (False, True):
        for layer in (0, 1):
            bank = np.asarray(gate.core.filters(layer, outward=outward))
            expected = (bank - bank.mean(0)) / bank.std(0) * bank.std(0).mean()
            assert_close(normalised.core.filters(layer, outward=outward), expected)
        assert_same(normalised.core.filters(2, outward=outward), gate.core.filters(2, outward=outward))


def test_frozen_matrices_resist_weight_decay_and_projection():
    optimizer = optax.adamw(0.1, weight_decay=0.5)
    learner = training.gradient(gae.loss, optimizer, project=gae.normalise_filters, frozen=lambda g: g.core.inward[0])
    state, _ = jax.jit(lambda gate: learner.step(KEY, learner.init(gate), (X, Y)))(GATE)
    unchanged = list(map(np.array_equal, jax.tree.leaves(state.params), jax.tree.leaves(GATE)))
    assert unchanged == [leaf is GATE.core.inward[0] for leaf in jax.tree.leaves(GATE)]
    assert_close(np.asarray(state.params.core.inward[1]).mean(0), np.zeros(4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gae.score(GATE, X, Y), "untied"),
        (lambda: gae.normalise_filters(random_gate("dense")), "no filters"),
        (lambda: gae.supervised_loss(KEY, GATE, (X, Y)), "all 3 layers"),
        (lambda: gae.supervised_loss(KEY, GATE, (X, Y, H), target=-1), "target"),
        (lambda: gae.supervised_loss(KEY, GATE, (X, Y, H[:, :1])), "`h` must have 2"),
    ],
)
def test_misuse_is_refused(call, message):
    with pytest.raises((ValueError, AssertionError), match=message):
        jax.eval_shape(call)


@pytest.mark.parametrize(("sizes", "factors", "tied"), [((4, 4, 3), 7, False), ((4, 5, 6), 2, True)])
def test_a_pooling_start_keeps_the_gates_form_and_gives_every_unit_a_factor(sizes, factors, tied):
    fresh = gating.factored(KEY, sizes, factors=factors, tied=tied)
    core = (gate := gae.pooling_start(fresh)).core
    assert jax.tree.structure(gate) == jax.tree.structure(fresh)
    assert np.array_equal(core.filters(0), core.filters(1)) == (sizes[0] == sizes[1])
    assert all(np.array_equal(core.filters(layer), core.filters(layer, outward=True)) for layer in range(3))
    pooled = np.asarray(core.filters(2)) > 0.2
    assert pooled.any(0).all() and pooled.any(1).all() and pooled.sum() == max(pooled.shape)
    assert len(np.unique(core.filters(2), axis=0)) == sizes[2]  # or two units would stay alike
    with pytest.raises(ValueError, match="factored"):
        gae.pooling_start(gating.dense(KEY, sizes))
