import jax
import numpy as np
import optax
import pytest
from flax import nnx

import gated_jax
from gated_jax import optim, training
from tests.helpers import KEY, assert_close, assert_same, normal

X = 5 + 3 * normal(0, 30, 3)
DATA = X, X @ normal(1, 3, 2)


class Network(nnx.Module):
    def __init__(self):
        rngs = nnx.Rngs(0)
        self.norm, self.drop = nnx.BatchNorm(3, momentum=0.5, rngs=rngs), nnx.Dropout(0.2, rngs=rngs)
        self.out = nnx.Linear(3, 2, rngs=rngs)

    def __call__(self, x):
        return self.out(self.drop(self.norm(x)))


def loss(key, model, batch):
    return ((model(batch[0]) - batch[1]) ** 2).mean()


def evaluate(model):
    model.eval()
    return {"valid_loss": loss(KEY, model, DATA)}


OPTIMIZER = optax.adamw(0.1, weight_decay=0.1)
LEARNER = training.gradient(loss, OPTIMIZER)


def test_batch_statistics_and_dropout_move_as_in_flaxs_own_loop_and_resume(tmp_path):
    @nnx.jit
    def step(model, optimizer):
        optimizer.update(model, nnx.grad(lambda model: loss(KEY, model, DATA))(model))

    model, given = Network(), Network()
    optimizer = nnx.Optimizer(model, OPTIMIZER, wrt=nnx.Param)
    for _ in range(9):
        step(model, optimizer)
    for steps in (4, 9):
        options = {"steps": steps, "batch_size": 30, "log_every": 2, "evaluate": evaluate, "directory": tmp_path}
        result = training.fit(KEY, LEARNER, given, DATA, **options)
    assert_close(jax.tree.leaves(result.params), jax.tree.leaves(model))
    assert_close(result.params.norm.mean[...], X.mean(0), 0.01)
    assert_same(jax.tree.leaves(given), jax.tree.leaves(Network()))
    assert_same(gated_jax.load(tmp_path, like=given).model, result.params)


def test_a_population_of_averaged_models_keeps_their_statistics():
    keys, models = jax.random.split(KEY), jax.tree.map(lambda leaf: jax.numpy.stack([leaf, leaf]), Network())
    options = {"steps": 20, "batch_size": 30, "evaluate": evaluate, "keep_best": "valid_loss"}
    result = training.fit(keys, training.averaged(LEARNER), models, DATA, **options)
    assert_close(result.params.norm.var[...], np.tile(X.var(0), (2, 1)), 0.01)


def test_hessian_free_refuses_a_changing_model_and_trains_a_fixed_one():
    learner = optim.hessian_free(
        lambda key, model, batch: model(batch[0]), lambda y, batch: ((y - batch[1]) ** 2).mean()
    )
    with pytest.raises(ValueError, match=r"model.eval\(\)"):
        training.fit(KEY, learner, model := Network(), DATA, steps=15, batch_size=30)
    model.eval()
    trained = training.fit(KEY, learner, model, DATA, steps=15, batch_size=30).params
    assert loss(KEY, trained, DATA) < 1e-3
    assert_same(trained.norm.mean[...], model.norm.mean[...])


def test_what_a_model_sows_is_dropped():
    def sowing(key, model, batch):
        model.sow(nnx.Intermediate, "inputs", batch[0])
        return loss(key, model, batch)

    found, expected = (
        training.fit(KEY, learner, Network(), DATA, steps=2, batch_size=30).params
        for learner in (training.gradient(sowing, OPTIMIZER), LEARNER)
    )
    assert_close(found, expected)


def test_a_variable_in_two_places_is_refused():
    model = Network()
    model.twin = model.out
    with pytest.raises(ValueError, match="are one variable"):
        training.fit(KEY, LEARNER, model, DATA, steps=1, batch_size=30)
