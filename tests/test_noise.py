import jax
import numpy as np
import pytest
from scipy import stats

from gated_jax import noise
from tests.helpers import KEY, assert_close

THREES = np.full((200, 100), 3, np.float32)


@pytest.mark.parametrize(
    ("corrupt", "shares"),
    [
        (noise.clean, {3: 1}),
        (noise.masking(0.25), {0: 0.25, 3: 0.75}),
        (noise.dropout(0.25), {0: 0.25, 4: 0.75}),
        (noise.salt_and_pepper(0.4, low=-1.0, high=2.0), {-1: 0.2, 2: 0.2, 3: 0.6}),
    ],
)
def test_each_value_appears_at_its_rate(corrupt, shares):
    values, counts = np.unique(np.asarray(jax.jit(corrupt)(KEY, THREES)), return_counts=True)
    assert_close(values, np.array(list(shares)))
    assert_close(counts / THREES.size, np.array(list(shares.values())), 0.01)


def test_gaussian_noise_is_normal():
    noisy = np.ravel(jax.jit(noise.gaussian(0.5))(KEY, THREES))
    assert stats.kstest(noisy, stats.norm(3, 0.5).cdf).statistic < 0.015


@pytest.mark.parametrize("make", [noise.masking, noise.dropout, noise.salt_and_pepper])
@pytest.mark.parametrize("rate", [-0.1, 1, 30, np.float32(1.5), float("nan")])
def test_rates_out_of_range_are_refused(make, rate):
    with pytest.raises(ValueError, match="rate"):
        make(rate)


def test_binarise_turns_each_entry_on_at_its_own_rate():
    rates = np.float32([0, 0.2, 0.9, 1])
    bits = np.asarray(jax.jit(noise.binarise)(KEY, np.tile(rates, (20_000, 1))))
    assert np.unique(bits).tolist() == [0, 1]
    assert_close(bits.mean(0), rates, 0.01)
    assert_close(bits.mean(0)[[0, 3]], rates[[0, 3]], 0)
