from typing import NamedTuple

import jax
import numpy as np
import pytest

import gated_jax
from gated_jax import energy, training, units
from gated_jax._types import NODE_CLASSES
from gated_jax.errors import RunError
from tests.helpers import KEY, assert_same, random_gate

IDLE = training.Learner(training.State, lambda key, state, batch: (state, {"loss": 0.0}))


def save(params, directory):
    training.fit(KEY, IDLE, params, np.zeros(1), batch_size=1, steps=1, directory=directory, spec={"note": 3})


class Own(NamedTuple):
    weight: object


def test_every_core_and_unit_type_loads_without_a_template(tmp_path):
    learned = units.LearnedGaussian(variance=0.2, log_excess=np.zeros(5, np.float32))
    gates = [
        random_gate("dense", tied=(True, True, False), units=(units.Spin(), units.ReLU(), units.Softmax())),
        random_gate("tucker", units=(learned, units.Gaussian(variance=0.5), units.Softplus())),
        random_gate("factored", sizes=(5, 3, 2, 4)),
        random_gate("rotational", shared=True, tied=(True, True, False)),
    ]
    save(gates, tmp_path)
    run = gated_jax.load(str(tmp_path))
    assert_same(run.model, gates)
    assert (run.kind, run.step, run.settings, run.history) == (None, 1, {"note": 3}, [{"step": 1, "loss": 0}])
    with pytest.raises(RunError, match="only its `model`"):
        run.predict(x=np.ones((1, 5)), y=np.ones((1, 3)))


def test_every_energy_model_loads_without_a_template(tmp_path):
    patterns, ring = np.array([[1, -1, 1], [1, 1, -1]]), np.eye(5, k=1) + np.eye(5, k=-1)
    models = [
        energy.hopfield.store(patterns),
        energy.associative.dense(patterns, degree=4),
        energy.associative.continuous(patterns, beta=2.0),
        energy.boltzmann.init(KEY, 3, 2, mask=ring),
        energy.dbn.untied(energy.dbn.init(KEY, (3, 2, 4), classes=2)),
    ]
    save(models, tmp_path)
    loaded = gated_jax.load(tmp_path).model
    assert_same(loaded, models)
    np.testing.assert_array_equal(loaded[3].weights != 0, ring)


def test_a_users_node_loads_by_its_name_and_is_never_taken_for_the_librarys(tmp_path, monkeypatch):
    def defined_in(module):
        return type("RBM", (gated_jax.Node,), {"__annotations__": {"weight": object}, "__module__": module})

    monkeypatch.setitem(NODE_CLASSES, "RBM", dict(NODE_CLASSES["RBM"]))
    ours = energy.rbm.init(KEY, (3, 2))
    save([defined_in("notebook")(np.ones(2)), ours], tmp_path)
    del NODE_CLASSES["RBM"]["notebook"]
    with pytest.raises(RunError, match=r"import .* `notebook`"):
        gated_jax.load(tmp_path)
    moved = [defined_in("package")(np.ones(2)), ours]
    assert_same(gated_jax.load(tmp_path).model, moved)
    with pytest.warns(UserWarning, match="no step"):
        save(moved, tmp_path)


def test_a_nodes_fields_are_its_own():
    assert vars(units.Gaussian(2.0)) == {"variance": 2.0}
    assert jax.tree.structure(units.Spin(**vars(units.Bernoulli()))) == jax.tree.structure(units.Spin())


def test_a_class_of_ones_own_needs_the_parameters_that_fit_was_given(tmp_path):
    save(Own([2.0, np.ones(2)]), tmp_path)
    with pytest.raises(RunError, match=r"`Own`.*like="):
        gated_jax.load(tmp_path)
    assert_same(gated_jax.load(tmp_path, like=Own([0.0, np.zeros(2)])).model, Own([2.0, np.ones(2)]))


@pytest.mark.parametrize(("name", "message"), [(".", "holds no saved run"), ("missing", "does not exist")])
def test_a_folder_without_a_run_is_refused_and_left_alone(tmp_path, name, message):
    with pytest.raises(RunError, match=message):
        gated_jax.load(tmp_path / name)
    assert not list(tmp_path.iterdir())
