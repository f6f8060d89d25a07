import math

import jax
import pytest

from gated_jax import units
from gated_jax.energy import enumeration
from tests.energy.tiny import MIXED, layer
from tests.helpers import assert_close


def test_states_are_listed_in_order():
    mixed = units.Mixed((units.Bernoulli(), units.Softmax(), units.Spin()), (2, 3, 3))
    assert enumeration.state_count(mixed, 8) == 96
    assert_close(jax.jit(enumeration.all_states, static_argnums=1)(mixed, 8), layer(mixed, 8)[0], 0)


def test_large_and_real_layers_are_not_listed():
    assert enumeration.state_count(MIXED.visible, 6) == enumeration.state_count(units.Bernoulli(), 5000) == math.inf
    with pytest.raises(ValueError, match="too many states"):
        enumeration.all_states(units.Bernoulli(), 21)
