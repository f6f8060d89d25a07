import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import gated_jax
from gated_jax import training
from tests.helpers import KEY, assert_close, assert_same
from tests.training.toy import DATA, PARAMS, fit, loss

X, Y = DATA


def test_lbfgs_fits_a_flax_model_to_the_least_squares_solution(tmp_path):
    model = nn.Dense(2)
    learner = training.gradient(lambda key, p, batch: ((model.apply(p, batch[0]) - batch[1]) ** 2).sum(), optax.lbfgs())
    params = {"params": {"kernel": PARAMS["w"], "bias": PARAMS["b"]}}
    result = fit(learner=learner, params=params, batch_size=20, steps=15, directory=tmp_path)
    solution = np.linalg.lstsq(np.c_[X, np.ones(20)], Y)[0]
    assert_close(result.params, {"params": {"kernel": solution[:3], "bias": solution[3]}}, 2e-3)
    assert_same(gated_jax.load(tmp_path).model, result.params)


def test_a_carry_passes_from_step_to_step():
    def counting(key, params, count, batch):
        return count * params.sum(), (count + 1, {"count": count})

    learner = training.gradient(counting, optax.sgd(1.0), init_carry=lambda params: 0)
    result = fit(learner=learner, params=np.zeros(2, np.float32))
    assert result.state.carry == 7
    assert_close(result.params, np.full(2, -sum(range(7))))
    assert [record["count"] for record in result.history] == [1, 4, 6]


def test_a_frozen_gradient_takes_no_part_in_clipping():
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.sgd(1.0))
    learner = training.gradient(lambda key, p, _: 1e3 * p[0] + 0.5 * p[1], optimizer, frozen=lambda p: p[0])
    state, _ = jax.jit(lambda: learner.step(KEY, learner.init(tuple(jnp.ones(2))), None))()
    assert_close(state.params, (1.0, 0.5))


def test_freezing_nothing_is_an_error():
    with pytest.raises(ValueError, match="picks no array"):
        fit(learner=training.gradient(loss, optax.sgd(0.1), frozen=lambda params: None))
