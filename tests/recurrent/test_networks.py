import functools

import jax
import numpy as np
import optax
import pytest
from scipy.special import log_softmax, softmax

from gated_jax import gating, optim, recurrent, training, units
from tests.helpers import KEY, assert_close, normal, randomised, sigmoid

TEXT = np.random.default_rng(0).integers(5, size=(2, 12))
MODELS = {
    "rnn": randomised(lambda: recurrent.rnn(KEY, (5, 4, 5))),
    "mrnn": randomised(lambda: recurrent.mrnn(KEY, (5, 4, 5), factors=3)),
    "mlstm": randomised(lambda: recurrent.mlstm(KEY, (5, 4, 5), factors=3)),
}
MRNN = MODELS["mrnn"]


def by_hand(model, xs):
    model, h, cell, outputs = jax.device_get(model), np.zeros(4), 0, []
    for x in np.eye(5)[xs] if np.ndim(xs) == 1 else xs:
        pre_activation = x @ model.hx.weights + model.hx.bias
        if isinstance(model, recurrent.RNN):
            pre_activation += h @ model.hh.weights
        else:
            pre_activation += h @ model.fh.weights @ np.diag(x @ model.fx.weights + model.fx.bias) @ model.hf.weights
        if isinstance(model, recurrent.MLSTM):
            i, f, o, g = np.split(pre_activation, 4)
            cell = sigmoid(f + 1) * cell + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(cell) if isinstance(model, recurrent.MLSTM) else np.tanh(pre_activation)
        outputs.append(h @ model.oh.weights + model.oh.bias)
    return np.array(outputs)


def nats(model, row):
    return -log_softmax(by_hand(model, row[:-1]), 1)[np.arange(len(row) - 1), row[1:]]


@pytest.mark.parametrize("name", MODELS)
def test_a_run_follows_the_equations_on_symbols_and_on_vectors(name):
    for x in (TEXT, normal(0, 2, 6, 5)):
        assert_close(recurrent.run(MODELS[name], x).drives, np.array([by_hand(MODELS[name], row) for row in x]), 1e-3)


def test_the_transition_is_a_factored_gate():
    core = gating.Factored((MRNN.fx.weights + MRNN.fx.bias, MRNN.fh.weights, MRNN.hf.weights.T), (None,) * 3)
    gate = gating.factored(KEY, (5, 4, 4), factors=3, units=(units.Gaussian(),) * 3).replace(core=core)
    x, h = jax.numpy.eye(5)[TEXT[:, 0]], normal(0, 2, 4)
    assert_close(recurrent.run(MRNN, TEXT[:, :1], state=h).state, np.tanh(gating.o(gate, x, h) + MRNN.hx(x)))


def test_a_mask_holds_the_state_and_a_state_carries_on():
    model, mask = MODELS["mlstm"], np.arange(12) % [[3], [12]] > 0
    first = recurrent.run(model, TEXT[:, :6], mask[:, :6])
    rest = recurrent.run(model, TEXT[:, 6:], mask[:, 6:], state=first.state)
    for row, logits in enumerate(np.concatenate([first.drives, rest.drives], 1)):
        assert_close(logits[mask[row]], by_hand(model, TEXT[row][mask[row]]))


def test_the_loss_counts_scored_steps_after_the_burn_in():
    loss = jax.jit(recurrent.loss, static_argnames="burn_in")
    assert_close(loss(KEY, MRNN, TEXT, burn_in=3), np.mean([nats(MRNN, row)[3:] for row in TEXT]))
    y, scored = normal(1, 2, 12, 5), normal(2, 2, 12) > 0
    expected = np.mean([((by_hand(MRNN, TEXT[i]) - y[i])[scored[i]] ** 2).sum(1).mean() / 2 for i in range(2)])
    batch = TEXT, np.where(scored[..., None], y, np.nan), scored
    assert_close(loss(KEY, MRNN.replace(units=units.Gaussian()), batch), expected)


def test_the_cost_takes_symbols_for_a_softmax_and_guesses_no_units_for_vectors():
    logits = np.array([by_hand(MRNN, row[:-1]) for row in TEXT], np.float32)
    assert_close(recurrent.cost(logits, TEXT), np.mean([nats(MRNN, row) for row in TEXT]))
    with pytest.raises(ValueError, match=r"pass `units=model\.units`"):
        recurrent.cost(logits, (TEXT[:, :-1], logits))


def test_symbols_must_be_integers():
    with pytest.raises(ValueError, match="integers"):
        recurrent.run(MRNN, TEXT * 1.0)


def test_truncated_steps_carry_the_state_to_the_end_and_start_again():
    learner = recurrent.truncated(optax.sgd(0.0), streams=2, length=4)
    history = training.fit(KEY, learner, MRNN, TEXT, steps=4, batch_size=2, log_every=1).history
    whole = np.array([nats(MRNN, row) for row in TEXT])
    assert_close([record["loss"] for record in history], [whole[:, i : i + 4].mean() for i in (0, 4, 8, 0)])


def test_bits_score_every_symbol_once():
    text = np.random.default_rng(0).integers(5, size=2345)
    expected = nats(MRNN, np.r_[0, text]) / np.log(2)
    assert_close(recurrent.bits(MRNN, text.astype(np.uint8), context=2000), expected.mean())
    assert_close(recurrent.bits(MRNN, text[:1]), expected[0])


def test_generation_follows_the_tempered_distribution():
    generate = functools.partial(recurrent.generate, model=MRNN, prompt=TEXT[0], count=2)
    drawn = np.asarray(jax.vmap(functools.partial(generate, temperature=0.5))(jax.random.split(KEY, 20_000)))
    first = softmax(2 * by_hand(MRNN, TEXT[0])[-1])
    exact = np.array([first[a] * softmax(2 * by_hand(MRNN, np.r_[TEXT[0], a])[-1]) for a in range(5)])
    assert abs(np.bincount(drawn @ [5, 1], minlength=25) / len(drawn) - exact.ravel()).max() < 0.012
    assert generate(KEY, temperature=0.0)[0] == first.argmax()


def test_muon_makes_the_recurrent_updates_alone_about_orthogonal():
    optimizer = recurrent.muon(1.0, weight_decay=0.0)
    updates, _ = jax.jit(optimizer.update)(MRNN, optimizer.init(MRNN), MRNN)
    assert_close(updates.oh.weights, -np.sign(MRNN.oh.weights), 1e-3)
    left, _, right = np.linalg.svd(MRNN.hf.weights, full_matrices=False)
    assert_close(left.T @ updates.hf.weights @ right.T, -np.eye(3), 0.35)


def test_sparse_initialisation_gives_each_unit_its_connections():
    model = recurrent.mrnn(KEY, (5, 40, 5), factors=30, connections=15)
    assert {*np.count_nonzero(model.fh.weights, axis=0), *np.count_nonzero(model.hf.weights, axis=0)} == {15}


@pytest.mark.slow
def test_the_papers_size_takes_a_hessian_free_step_within_8_gb():
    model = jax.eval_shape(lambda: recurrent.mrnn(KEY, (86, 1500, 86), connections=15))
    assert sum(leaf.size for leaf in jax.tree.leaves(model) if leaf.ndim == 2) == 4_887_000
    cost = functools.partial(recurrent.cost, burn_in=50)
    learner = optim.hessian_free(
        recurrent.forward, cost, structural=0.1, curvature_rows=2400, chunk_rows=100, iterations=150
    )
    step = jax.jit(learner.step).lower(KEY, jax.eval_shape(learner.init, model), np.zeros((48_000, 251), np.uint8))
    needs = step.compile().memory_analysis()
    assert needs.temp_size_in_bytes + needs.argument_size_in_bytes + needs.output_size_in_bytes < 6e9
