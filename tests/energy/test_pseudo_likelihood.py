import numpy as np
import pytest

from gated_jax import units
from gated_jax.energy.pseudo_likelihood import pseudo_log_likelihood
from tests.energy.tiny import CONDITIONAL, POTTS, VIEW, Exact, random_rbm
from tests.helpers import assert_close

MIXED = units.Mixed((units.Spin(), units.Softmax(), units.Categorical(1)), (2, 4, 1))


def conditionals(exact, sites):
    """For every state, from the table of all their probabilities."""
    alike = (np.delete(exact.v[:, None] == exact.v, site, -1).all(-1) for site in sites)
    return sum(np.log(exact.p / (others @ exact.p)) for others in alike)


@pytest.mark.parametrize(
    ("model", "sites"), [(POTTS, [[0, 1, 2], [3, 4, 5]]), (random_rbm(MIXED, 7), [0, 1, [2, 3, 4, 5], 6])]
)
def test_each_site_is_scored_against_all_its_states(model, sites):
    exact = Exact(model)
    assert_close(pseudo_log_likelihood(model, exact.v), conditionals(exact, sites))


def test_each_row_of_a_view_is_scored_by_its_own_weights():
    exacts = [CONDITIONAL.exact(context) for context in range(2)]
    expected = np.stack([conditionals(exact, range(4)) for exact in exacts], 1)
    assert_close(pseudo_log_likelihood(VIEW, exacts[0].v[:, None].repeat(2, 1)), expected)
