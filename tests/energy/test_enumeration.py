import math

import jax
import pytest

from gated_jax import units
from gated_jax.energy import enumeration
from tests.energy.tiny import MIXED, layer
from tests.helpers import assert_close


def test_states_are_listed_in_order():
    inner = units.Mixed((units.Spin(), units.Categorical(3)), (3, 6))
    mixed = units.Mixed((units.Bernoulli(), units.Softmax(), inner), (2, 3, 9))
    assert enumeration.state_count(mixed, 14) == 4 * 3 * 8 * 9
    assert_close(jax.jit(enumeration.all_states, static_argnums=1)(mixed, 14), layer(mixed, 14)[0], 0)


def test_counts_beyond_a_float_are_infinite():
    assert enumeration.state_count(units.Categorical(21), 21 * 200) == pytest.approx(21**200)
    assert enumeration.state_count(units.Categorical(21), 21 * 500) == math.inf
    assert enumeration.state_count(units.Mixed((units.Spin(), units.Categorical(9)), (1023, 9)), 1032) == math.inf


def test_large_and_real_layers_are_not_listed():
    assert enumeration.state_count(MIXED.visible, 6) == enumeration.state_count(units.Bernoulli(), 5000) == math.inf
    with pytest.raises(ValueError, match="too many states"):
        enumeration.all_states(units.Bernoulli(), 21)
