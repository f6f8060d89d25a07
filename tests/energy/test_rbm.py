import jax
import numpy as np
import pytest

from gated_jax import units
from gated_jax.energy import rbm
from gated_jax.errors import InputError
from tests.energy.tiny import BINARY, MIXED, Exact
from tests.helpers import KEY, assert_close, sigmoid


def test_a_fresh_model_has_small_weights_and_the_means_of_its_data():
    data = Exact(MIXED).draw(2000)
    model = jax.jit(lambda data: rbm.init(KEY, (6, 200), visible=MIXED.visible, data=data, scale=0.02))(data)
    assert model.sizes == (6, 200)
    assert np.asarray(model.weights).std() == pytest.approx(0.02, rel=0.1)
    exact = Exact(MIXED.replace(visible_bias=model.visible_bias, weights=np.zeros((6, 3))))
    assert_close(exact.p @ exact.v, data.mean(0), 1e-3)


@pytest.mark.parametrize(
    ("visible", "row", "cause"),
    [
        (units.Bernoulli(), [0, 255], "from 0 to 1, not 0 to 255"),
        (units.Bernoulli(), [-1, 1], "from 0 to 1, not -1 to 1"),
        (units.Spin(), [-2, 1], "from -1 to 1"),
        (units.Softmax(), [1, 1], "sum to 1"),
        (units.Categorical(2), [1, 1, 0, 0], "sum to 1"),
        (units.Categorical(2), [0, 3], "give one-hot codes"),
        (units.Gaussian(), [0, np.nan], "NaN"),
        (units.ReLU(), [0, 1], "deterministic"),
        (MIXED.visible, [0, 1, 7, 0, 0, 0], "sum to 1"),
        (MIXED.visible, [0, 7, 0, 0, 0, 1], "Bernoulli units"),
    ],
)
def test_data_that_does_not_suit_the_units_is_refused(visible, row, cause):
    with pytest.raises(InputError, match=cause):
        rbm.init(KEY, (len(row), 3), visible=visible, data=np.array([row]))


def test_means_pass_unless_states_are_needed():
    grey = np.array([[0.5, 1, -7, 0.2, 0.3, 0.5]])
    rbm.check_data(MIXED.visible, grey)
    with pytest.raises(InputError, match="binarise"):
        rbm.check_data(MIXED.visible, grey, states=True)


def test_no_data_and_deterministic_hidden_units_are_refused():
    with pytest.raises(InputError, match="empty"):
        rbm.init(KEY, (4, 3), data=np.zeros((0, 4)))
    with pytest.raises(InputError, match="deterministic"):
        rbm.init(KEY, (4, 3), hidden=units.ReLU())


def test_the_autoencoder_reconstructs_the_clean_row_from_the_noisy_one():
    exact = Exact(BINARY)
    v, mask = exact.draw(7), np.float32([1, 0, 1, 0])
    p = sigmoid(exact.features(v * mask) @ exact.model.weights.T + exact.model.visible_bias)
    loss = jax.jit(lambda v: rbm.autoencoder_loss(KEY, BINARY, v, noise=lambda key, v: v * mask))(v)
    assert_close(loss, -np.log(np.where(v, p, 1 - p)).sum(-1).mean())
