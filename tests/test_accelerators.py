"""Each recipe's training step lowers for CUDA and for TPU. That needs no accelerator, and shows nothing of speed."""

import jax
import pytest

from gated_jax.recipes.recipe import recipe_for
from gated_jax.recipes.settings import RECIPES
from tests.helpers import KEY
from tests.stored.make import data_for


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {"rule": "hebb"} if kind == "hopfield" else {}) for kind in RECIPES),
        ("mrnn", {"optimizer": "hessian-free"}),
        ("memn2n", {"network": "qrn"}),
    ],
)
def test_a_step_lowers(kind, options, tmp_path):
    recipe, given = recipe_for(kind), RECIPES[kind](data=data_for(kind, tmp_path), **options)
    train, test = recipe.datasets(given)
    plan = recipe.plan(*recipe.prepare(given, train), train, test)
    state = jax.eval_shape(lambda: plan.learner.init(plan.init(KEY)))

    @jax.jit
    def step(leaves, batch):  # an export would need every class registered
        return jax.tree.leaves(plan.learner.step(KEY, form.unflatten(leaves), batch_form.unflatten(batch)))

    (leaves, form), (batch, batch_form) = jax.tree.flatten(state), jax.tree.flatten(plan.data)
    with jax.default_matmul_precision("BF16_BF16_F32"):
        assert "dot_general" in jax.export.export(step, platforms=("cuda", "tpu"))(leaves, batch).mlir_module()
