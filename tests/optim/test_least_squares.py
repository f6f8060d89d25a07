import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.flatten_util import ravel_pytree

from gated_jax import optim, training
from gated_jax.errors import DivergedError
from gated_jax.optim import residuals, solvers
from tests.helpers import KEY, assert_close, assert_same, normal

SOLVERS = "weights", "rows", "cg"
PARAMS = {"in": 0.5 * normal(0, 4, 6), "out": 0.5 * normal(1, 6, 2)}
ROWS = {"many": (normal(2, 11, 4), normal(3, 11, 2)), "few": normal(4, 3, 4)}
FLAT = np.asarray(ravel_pytree(PARAMS)[0], float)


def network(params, x):
    return jnp.tanh(x @ params["in"]) @ params["out"]


GROUPS = {
    "many": lambda key, params, rows: network(params, rows[0]) - rows[1],
    "few": lambda key, params, rows: network(params, rows).sum(1),
}


def in_numpy(flat):
    many, few = (np.tanh(x @ flat[:24].reshape(4, 6)) @ flat[24:].reshape(6, 2) for x in (ROWS["many"][0], ROWS["few"]))
    return np.r_[(many - ROWS["many"][1]).ravel() / 11**0.5, few.sum(1) / 3**0.5]


def dense_move(flat, damping, drift=0.0, geodesic=False):
    jacobian = np.array([in_numpy(flat + d) - in_numpy(flat - d) for d in 1e-6 * np.eye(36)]).T / 2e-6
    matrix = jacobian.T @ jacobian + damping * np.eye(36)
    move = np.linalg.solve(matrix, damping * drift - jacobian.T @ in_numpy(flat))
    bend = (in_numpy(flat + 1e-3 * move) - 2 * in_numpy(flat) + in_numpy(flat - 1e-3 * move)) / 1e-6
    return move - geodesic * np.linalg.solve(matrix, jacobian.T @ bend) / 2


def line(key, weights, rows):
    return rows[0] @ weights - rows[1]


def one_step(learner, params, batch=None):
    return jax.jit(learner.step)(KEY, learner.init(params), batch)


def fit(learner, params, rows, steps=200, key=KEY, **options):
    return training.fit(key, learner, params, rows, steps=steps, **{"batch_size": 10**6, "log_every": 10} | options)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_step_is_the_dense_solve_with_geodesic_acceleration(solver, monkeypatch):
    monkeypatch.setattr(solvers, "_SKETCH", 5)
    state, metrics = one_step(optim.least_squares(GROUPS, damping=2.0, solver=solver), PARAMS, ROWS)
    assert_close(ravel_pytree(state.params)[0] - FLAT, dense_move(FLAT, 2.0, geodesic=True), 2e-5)
    assert_close(metrics["loss"], np.square(in_numpy(FLAT)).sum() / 2)


def test_chunks_of_rows_and_momentum_give_the_dense_solve(monkeypatch):
    monkeypatch.setattr(solvers, "_MOST_JACOBIAN_VALUES", 0)
    monkeypatch.setattr(residuals, "_MOST_CHUNK_VALUES", 4 * 2 * 36)
    learner = optim.least_squares(GROUPS, damping=9.0, solver="weights", geodesic=False, momentum=0.5)
    first, _ = (step := jax.jit(learner.step))(KEY, learner.init(PARAMS), ROWS)
    second, _ = step(KEY, first, ROWS)
    move = dense_move(FLAT, 9.0)
    assert_close(ravel_pytree(second.params)[0], FLAT + move + dense_move(FLAT + move, 3.0, 0.5 * move), 2e-5)


@pytest.mark.parametrize(("rows", "weights", "solver"), [(50, 40, "weights"), (30, 40, "rows"), (20_000, 10_000, "cg")])
def test_it_says_which_solver_it_chose(rows, weights, solver):
    learner = optim.least_squares(lambda key, w, index: w[index])
    _, metrics = jax.eval_shape(learner.step, KEY, learner.init(jnp.ones(weights)), np.arange(rows))
    assert [name for name in metrics if "solver" in name] == [f"solver_{solver}"]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("rank", [6, 3])
def test_a_linear_problem_takes_one_step_whatever_its_rank(solver, rank):
    a, b = normal(0, 20, rank).astype(float) @ np.linalg.qr(normal(1, 6, rank))[0].T, normal(2, 20)
    with jax.enable_x64():
        state, _ = one_step(optim.least_squares(line, solver=solver), jnp.zeros(6), (a.astype(float), b))
    assert_close(state.params, np.linalg.lstsq(a, b, 1e-6)[0], 1e-3)  # the shortest solution


def test_a_trial_that_is_not_finite_is_rejected():
    learner = optim.least_squares(lambda key, w, _: jnp.log(w) + 3, geodesic=False)  # a full step lands at -2
    state, metrics = one_step(learner, jnp.ones(1))
    assert metrics["tries"] > 1 and 0 < state.params[0] < 1
    walled = optim.least_squares(lambda key, w, _: w + jnp.where(w == 1, 0, jnp.nan))
    result = fit(walled, jnp.ones(1), np.zeros(1))
    assert result.params[0] == 1 and result.step < 200


def test_rows_that_depend_on_each_other_are_refused_until_that_is_said():
    def centred(key, weights, x):
        return (x - x.mean(0)) @ weights - x[:, 0]

    x = normal(0, 60, 40)
    with pytest.raises(DivergedError, match="coupled=True"):
        fit(optim.least_squares(centred), jnp.ones(40), x)
    assert_close(fit(optim.least_squares(centred, coupled=True), jnp.ones(40), x).params, np.eye(40)[0], 1e-3)


def test_points_drawn_from_the_key_differ_from_row_to_row():
    def drawn(key, weights, rows):
        return jax.random.normal(key, (len(rows), 40)) @ (weights - 1)

    assert_close(one_step(optim.least_squares(drawn), jnp.zeros(40), np.zeros(200))[0].params, np.ones(40), 1e-3)


def test_minibatches_of_noisy_rows_settle_near_the_whole_solution():
    x = normal(0, 5000, 10)
    y = x @ np.arange(10) + normal(1, 5000)
    result = fit(optim.least_squares(line), jnp.zeros(10), (x, y), 3000, batch_size=20)
    assert np.abs(result.params - np.linalg.lstsq(x, y)[0]).max() < 0.2


def _meyer(x):
    y = np.r_[34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744, 8261, 7030, 6005, 5147, 4427, 3820, 3307, 2872]
    return x[0] * jnp.exp(x[1] / (45 + 5 * np.arange(1, 17) + x[2])) - y


def _brown_and_dennis(x):
    t = np.arange(1, 21) / 5
    return (x[0] + t * x[1] - np.exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2


# More, Garbow and Hillstrom (1981): the residuals, the standard start, and the least sum of squares.
PROBLEMS = {
    "Rosenbrock": (lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], [-1.2, 1], 0),
    "Powell, badly scaled": (lambda x: [1e4 * x[0] * x[1] - 1, jnp.exp(-x).sum() - 1.0001], [0, 1], 0),
    "Brown, badly scaled": (lambda x: [x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2], [1, 1], 0),
    "Beale": (lambda x: np.r_[1.5, 2.25, 2.625] - x[0] * (1 - jnp.array([x[1], x[1] ** 2, x[1] ** 3])), [1, 1], 0),
    "Jennrich and Sampson": (lambda x: [2 + 2 * i - jnp.exp(i * x).sum() for i in range(1, 11)], [0.3, 0.4], 124.362),
    "Meyer": (_meyer, [0.02, 4000, 250], 87.9458),
    "Powell, singular": (
        lambda x: [x[0] + 10 * x[1], 5**0.5 * (x[2] - x[3]), (x[1] - 2 * x[2]) ** 2, 10**0.5 * (x[0] - x[3]) ** 2],
        [3, -1, 0, 1],
        0,
    ),
    "Brown and Dennis": (_brown_and_dennis, [25, 5, -5, -1], 85822.2),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_standard_problems_end_at_their_known_minima(name):
    function, start, least = PROBLEMS[name]
    with jax.enable_x64():
        learner = optim.least_squares(lambda key, x, _: jnp.asarray(function(x)))
        result = fit(learner, jnp.array(start, float), np.zeros(1), 1000)
        assert float(jnp.square(jnp.asarray(function(result.params))).sum()) == pytest.approx(least, 1e-5, 1e-16)
    assert result.step < 1000 or "singular" in name  # at a singular root, the weights go on shrinking towards 0


def _squares(key, model, rows):
    return (model(rows[0]) if callable(model) else rows[0] @ model["w"]) - rows[1]


BOTH = pytest.mark.parametrize(
    "learner",
    [optim.least_squares(_squares), optim.hessian_free(_squares, lambda r, _: jnp.square(r).sum(1).mean() / 2)],
    ids=["least squares", "Hessian-free"],
)
LINEAR = normal(0, 30, 4), normal(1, 30, 2)


@BOTH
def test_a_population_stops_says_why_and_stays_stopped(learner, tmp_path):
    def run():
        return fit(learner, {"w": normal(2, 2, 4, 2)}, LINEAR, 500, jax.random.split(KEY), directory=tmp_path)

    result = run()
    assert_close(result.params["w"], np.stack([np.linalg.lstsq(*LINEAR)[0]] * 2), 1e-3)
    assert result.step <= 40 and max(result.history[-1]["damping"]) < 10
    assert all(row["stopped_by_small_gain"] + row["stopped_by_small_step"] for row in result.table)
    with pytest.warns(UserWarning, match="no step"):
        assert_same(run().state, result.state)


@BOTH
def test_in_ones_own_loop_a_stopped_optimizer_takes_up_other_data(learner):
    state, step = learner.init({"w": normal(2, 4, 2)}), jax.jit(learner.step)
    for x, y in (LINEAR, (LINEAR[0], 3 * LINEAR[1])):
        for _ in range(40):
            state, metrics = step(KEY, state, (x, y))
        assert metrics["stopped_by_small_gain"] or metrics["stopped_by_small_step"]
        assert_close(state.params["w"], np.linalg.lstsq(x, y)[0], 1e-3)


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-7)])
def test_an_nnx_model_keeps_its_type_under_x64(learner, dtype, tolerance):
    x, y = (each.astype(float) for each in LINEAR)
    with jax.enable_x64():
        model = fit(learner, nnx.Linear(4, 2, use_bias=False, param_dtype=dtype, rngs=nnx.Rngs(0)), (x, y)).params
        assert model.kernel[...].dtype == dtype
        assert_close(model.kernel[...], np.linalg.lstsq(x, y)[0], tolerance)


def test_a_batch_with_other_names_is_refused():
    with pytest.raises(ValueError, match="few, many"):
        one_step(optim.least_squares(GROUPS), PARAMS, {"many": ROWS["many"]})
