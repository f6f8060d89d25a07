import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import gated_jax
from gated_jax import optim, training
from gated_jax.energy import contrastive, rbm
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


def optax_loop(optimizer, steps, **extras):
    def value(params):
        return loss(KEY, params, DATA)[0]

    @jax.jit
    def step(params, state):
        updates, state = optimizer.update(jax.grad(value)(params), state, params, **extras)
        return optax.apply_updates(params, updates), state

    learner = training.gradient(lambda key, params, batch: value(params), optimizer)
    params, state, path = PARAMS, optimizer.init(PARAMS), []
    for _ in range(steps):
        params, state = step(params, state)
        path.append(params)
    return learner, path, state


@pytest.mark.parametrize("opaque", [False, True])
def test_sharpness_aware_minimisation_trains_as_in_optax(opaque):
    optimizer = optax.contrib.sam(optax.sgd(0.1), optax.sgd(0.05), opaque_mode=opaque)
    learner, path, _ = optax_loop(optimizer, 6, grad_fn=lambda p, _: jax.grad(lambda p: loss(KEY, p, DATA)[0])(p))
    assert_close(fit(learner=learner, steps=6).params, path[-1])


def test_a_schedule_free_optimizer_gives_the_parameters_to_evaluate():
    learner, path, state = optax_loop(optax.chain(optax.clip(1.0), optax.contrib.schedule_free_adamw(0.1)), 7)
    expected = optax.contrib.schedule_free_eval_params(state[1], path[-1])
    assert np.abs(expected["w"] - path[-1]["w"]).max() > 0.01
    assert_close(fit(learner=learner).params, expected)


def test_an_average_weighs_step_t_as_a_rising_factorial():
    learner, path, _ = optax_loop(optax.sgd(0.1), 7)
    expected = np.average([each["w"] for each in path], 0, [t * (t + 1) for t in range(1, 8)])
    assert_close(fit(learner=training.averaged(learner, power=2.0)).params["w"], expected)


@pytest.mark.parametrize(("dtype", "x64"), [(jnp.bfloat16, False), (jnp.float32, True), (jnp.float64, True)])
def test_every_kind_of_learner_keeps_the_parameters_type(dtype, x64):
    least_squares = (lambda key, p, batch: batch[0] @ p["w"] + p["b"]), lambda y, batch: ((y - batch[1]) ** 2).mean()
    with jax.enable_x64(x64):
        params, machine = optax.tree.cast(PARAMS, dtype), rbm.init(KEY, (3, 2), dtype=dtype)
        for learner, model, batch in [
            (training.averaged(training.gradient(loss, optax.adam(optax.linear_schedule(0.1, 0, 9)))), params, DATA),
            (optim.hessian_free(*least_squares, precondition=True), params, optax.tree.cast(DATA, float)),
            (contrastive.learner(optax.adam(0.1), contrastive.pcd(), centred=True), machine, X),
        ]:
            state = jax.eval_shape(learner.init, model)
            assert jax.eval_shape(learner.step, KEY, state, batch)[0] == state
            assert {leaf.dtype for leaf in jax.tree.leaves(state.params)} == {np.dtype(dtype)}


def test_an_average_of_bfloat16_weights_does_not_stall():
    jump = training.Learner(training.State, lambda key, state, batch: (training.State(batch[0]), {"loss": 0.0}))
    late = [np.full(1, 1 + (step >= 2500), jnp.bfloat16) for step in range(3000)]
    found = fit(late, learner=training.averaged(jump), params=late[0][0], steps=3000, log_every=3000).params
    assert float(found) == pytest.approx(2 - (2500 / 3000) ** 9, abs=0.01)
