import jax
import numpy as np
import pytest
from scipy import special

from gated_jax import units
from gated_jax.energy import bipartite, likelihood, rbm
from gated_jax.energy.sites import unit_potentials
from tests.energy.tiny import POTTS, ROWS, Exact, assert_drawn_from, layer, random_rbm
from tests.helpers import KEY, assert_close, normal

EXACT = Exact(POTTS)


def test_sites_match_enumeration():
    layer, pre_activation = POTTS.visible, 1.5 * normal(0, 4, 6)
    log_p = special.log_softmax(logits := pre_activation @ EXACT.v.T, -1)
    figures = jax.jit(lambda a, s: (layer.potential(a), layer.mean(a), layer.loss(a[:, None], s)))
    found = figures(pre_activation, EXACT.v)
    assert_close(found, (special.logsumexp(logits, -1), np.exp(log_p) @ EXACT.v, -log_p))


def test_samples_have_their_shares_at_any_offset_and_never_take_an_excluded_state():
    pre_activations = np.float32([normal(0, 6), 500 + normal(1, 6), [-1e9, 0, 1, 1, 0, -1e9]])
    samples = np.asarray(jax.jit(POTTS.visible.sample)(KEY, np.tile(pre_activations, (ROWS, 1, 1))))
    for index, p in enumerate(special.softmax(pre_activations @ EXACT.v.T, -1)):
        assert_drawn_from(samples[:, index], EXACT.v, p)
    assert not samples[:, 2, [0, 5]].any()


def test_a_sweeps_program_does_not_grow_with_the_sites():
    def lines(sites):
        model = random_rbm(POTTS.visible, 3 * sites, POTTS.hidden, 6)
        return str(jax.make_jaxpr(bipartite.sweep)(KEY, model, np.zeros((7, 3 * sites), np.float32))).count(" = ")

    assert lines(4) == lines(400)


def test_log_z_is_summed_over_hidden_bits_and_a_mixtures_component():
    model = random_rbm(POTTS.visible, 12, POTTS.hidden, 6)  # 81 visible states, and 16 hidden ones
    assert_close(likelihood.exact_log_z(model), Exact(model).log_z)


def test_inpainting_gives_the_conditional_means_of_whole_and_partly_known_sites():
    nan = np.nan
    rows = np.float32([[nan, nan, nan, 0, 1, 0], [0, nan, nan, nan, nan, nan], [nan, 1, nan, nan, nan, 0]])
    weights = ((rows[:, None] == EXACT.v) | np.isnan(rows)[:, None]).all(-1) * EXACT.p
    filled = np.asarray(bipartite.inpaint(KEY, POTTS, np.tile(rows, (400, 1, 1)), sweeps=101))
    assert_close(filled.mean(0), weights @ EXACT.v / weights.sum(1, keepdims=True), 0.01)


def test_base_rates_give_each_sites_frequencies_and_leave_room_for_an_unseen_state():
    data = np.eye(3, dtype=np.uint8)[[[0, 2], [0, 1], [1, 2], [0, 2]]].reshape(4, 6)
    rbm.check_data(POTTS.visible, data, states=True)
    bias = np.asarray(jax.jit(bipartite.base_rates)(POTTS.visible, data))
    assert_close(special.softmax(bias.reshape(2, 3), -1), (np.array([[3, 1, 0], [0, 1, 3]]) + 1 / 3) / 5)


def test_a_layer_must_hold_whole_sites():
    with pytest.raises(ValueError, match="whole number"):
        POTTS.visible.mean(jax.numpy.zeros(7))
    with pytest.raises(ValueError, match="whole number"):
        rbm.check_data(POTTS.visible, np.eye(7))
    with pytest.raises(ValueError, match="`states`"):
        units.Categorical(0)


def test_sites_of_unequal_sizes_are_the_same_padded_as_apart():
    form = (units.Categorical(2), units.Categorical(3)), (4, 3)
    padded, apart, pre_activation = units.Categoricals(*form), units.Mixed(*form), jax.device_put(normal(0, 5, 7))
    for method in (lambda each: each.mean(pre_activation), lambda each: unit_potentials(each, pre_activation)):
        assert_close(method(padded), method(apart))
    assert_close(jax.grad(lambda a: padded.potential(a).sum())(pre_activation), apart.mean(pre_activation))
    states, _ = layer(apart, 7)
    samples = padded.sample(KEY, jax.numpy.tile(pre_activation[0], (5000, 1)))
    assert_drawn_from(samples, states, special.softmax(states @ pre_activation[0]))
