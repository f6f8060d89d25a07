import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy.special import softmax

from gated_jax import optim, training
from gated_jax.optim import preconditioners
from tests.helpers import KEY, assert_close, assert_same, finite_gradient, normal
from tests.optim.toy import BATCH, FLAT, PARAMS, cross_entropy, jacobians, network, numpy_loss


def one_step(learner, params, batch=None):
    return jax.jit(learner.step)(KEY, learner.init(params), batch)


@pytest.mark.parametrize(
    "options",
    [
        {"precondition": True},
        {"curvature_rows": 7, "chunk_rows": 3, "precondition": "kronecker"},
        {"curvature": "hessian", "curvature_rows": 7},
    ],
    ids=str,
)
def test_a_step_solves_the_explicit_damped_system(options):
    (outputs, _), (of_outputs, of_hiddens), rows = *jacobians(), options.get("curvature_rows", 11)
    pairs = zip(of_outputs[:rows], softmax(outputs, 1), strict=False)
    matrix = sum(j.T @ (np.diag(p) - np.outer(p, p)) @ j for j, p in pairs) / rows
    if "curvature" in options:
        offsets, loss = 1e-3 * np.eye(len(FLAT)), lambda flat: numpy_loss(flat, slice(rows))
        matrix = np.array([finite_gradient(loss, FLAT + d) - finite_gradient(loss, FLAT - d) for d in offsets]) / 2e-3
    matrix += 0.1 * np.eye(len(FLAT))
    structure = sum(j.T @ j for j in of_hiddens[:rows]) / rows
    gradient = finite_gradient(numpy_loss, FLAT) + 0.1 * FLAT
    move = -np.linalg.solve(matrix + 3 * (np.eye(len(FLAT)) + 0.5 * structure), gradient)

    learner = optim.hessian_free(network, cross_entropy, damping=3.0, structural=0.5, weight_decay=0.1, **options)
    state, metrics = one_step(learner, PARAMS, BATCH)
    assert_close(ravel_pytree(state.optimizer.direction)[0], move)
    taken = np.asarray(ravel_pytree(state.params)[0]) - FLAT  # backtracking may have chosen an earlier iterate
    before, after = (numpy_loss(at) + 0.05 * at @ at for at in (FLAT, FLAT + taken))
    assert after <= numpy_loss(FLAT + move) + 0.05 * (FLAT + move) @ (FLAT + move) + 1e-5
    ratio = (after - before) / (gradient @ taken + taken @ matrix @ taken / 2)
    assert_close((metrics["loss"], metrics["reduction_ratio"], state.optimizer.damping), (before, ratio, 2.0), 1e-3)


def test_a_quadratic_is_solved_in_one_step():
    a, b = normal(0, 9, 4), normal(1, 9)
    learner = optim.hessian_free(lambda key, w, _: a @ w, lambda y, _: ((y - b) ** 2).sum(), damping=1e-9)
    state, metrics = one_step(learner, jnp.ones(4))
    assert_close((state.params, metrics["reduction_ratio"]), (np.linalg.lstsq(a, b)[0], 1.0))


@pytest.mark.parametrize("elsewhere", [jnp.nan, 9.0])
def test_a_bad_step_is_rejected_and_raises_the_damping(elsewhere):
    learner = optim.hessian_free(lambda key, w, _: w + jnp.where(w == 0, 1, elsewhere), lambda y, _: (y**2).sum())
    state, metrics = one_step(learner, jnp.zeros(2))
    assert_same((state.params, metrics["step_size"], state.optimizer.damping), (np.zeros(2), 0, 1.5))


def test_the_line_search_shortens_a_step_that_overshoots():
    learner = optim.hessian_free(lambda key, w, _: jnp.exp(w), lambda y, _: ((y - 20) ** 2).sum(), damping=1e-9)
    state, metrics = one_step(learner, jnp.zeros(1))
    size = next(0.8**k for k in range(60) if (np.exp(19 * 0.8**k) - 20) ** 2 <= 361 - 0.01 * 0.8**k * 38 * 19)
    assert_close((metrics["step_size"], state.params[0]), (size, 19 * size), 1e-3)


def test_a_flax_model_with_dropout_trains_through_fit_and_resumes_exactly(tmp_path):
    layers = flax.linen.Dense(16), jnp.tanh, flax.linen.Dropout(0.05, deterministic=False), flax.linen.Dense(5)
    model = flax.linen.Sequential(layers)
    learner = optim.hessian_free(lambda key, params, batch: model.apply(params, batch[0], rngs=key), cross_entropy)

    def fit(steps, **options):
        return training.fit(
            KEY, learner, model.init(KEY, BATCH[0]), BATCH, steps=steps, batch_size=11, log_every=1, **options
        )

    whole, _, resumed = fit(20), fit(7, directory=tmp_path), fit(20, directory=tmp_path)
    assert_same(resumed.state, whole.state)
    assert min(record["loss"] for record in whole.history) < 0.05
    assert all(sum(value for name, value in record.items() if "cg_stop" in name) == 1 for record in whole.history)


def test_memory_does_not_grow_with_the_batch():
    learner = optim.hessian_free(network, cross_entropy, structural=0.1, chunk_rows=100)
    state = learner.init({"in": np.ones((4, 300), np.float32), "out": np.ones((300, 5), np.float32)})
    batch = np.ones((100_000, 4), np.float32), np.ones(100_000, np.int32)
    one_layer = 100_000 * 300 * 4
    assert (
        jax.jit(learner.step).lower(KEY, state, batch).compile().memory_analysis().temp_size_in_bytes < one_layer / 20
    )


def test_a_distance_of_ones_own_takes_the_squared_ones_place():
    def tripled(new, old):
        return 3 * optim.squared_distance(new, old)

    forms = {"structural": 0.5, "distance": tripled}, {"structural": 1.5}, {"structural": 0.5}
    own, same, other = (one_step(optim.hessian_free(network, cross_entropy, **f), PARAMS, BATCH)[0] for f in forms)
    assert_close(own.optimizer.direction, same.optimizer.direction)
    assert not np.allclose(*(ravel_pytree(state.optimizer.direction)[0] for state in (own, other)), atol=1e-3)


@pytest.mark.parametrize("longest", [512, 3], ids=["whole", "one side diagonal"])
def test_the_kronecker_preconditioner_inverts_the_product_of_the_gradients_moments(longest, monkeypatch):
    monkeypatch.setattr(preconditioners, "_LONGEST_SIDE", longest)
    gradients, residual = normal(0, 20, 4, 3), normal(1, 4, 3)
    left, right = np.mean([g @ g.T for g in gradients], 0), np.mean([g.T @ g for g in gradients], 0)
    matrix = np.kron(left if longest > 3 else np.diag(np.diag(left)), right) / np.trace(left)
    expected = np.linalg.solve(matrix + (0.1 * np.trace(matrix) / 12 + 0.5) * np.eye(12), residual.ravel())
    inverse = preconditioners.kronecker(lambda key, rows: rows.mean(0), KEY, jnp.asarray(gradients), None, 0.5)
    assert_close(inverse(jnp.asarray(residual)).ravel(), expected)
