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

    step = jax.jit(lambda state, batch: plan.learner.step(KEY, state, batch)[0]).trace(state, plan.data)
    for platform in ("cuda", "tpu"):
        assert "dot_general" in step.lower(lowering_platforms=(platform,)).as_text()
