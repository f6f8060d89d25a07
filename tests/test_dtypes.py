"""Parameters may be float64, float32 or bfloat16, whatever JAX's default is."""

import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gated_jax
from gated_jax import gating, recurrent
from gated_jax.energy import associative, likelihood, rbm
from gated_jax.memory import ntm
from gated_jax.relational import PRESETS, conditional, four_way, motion, pyramid
from tests.families import BITS, FAMILIES, FRAMES, LABEL, TEXT, H, X
from tests.helpers import KEY, assert_close, assert_same

TYPES = {"float64": (jnp.float64, True), "float32 under x64": (jnp.float32, True), "bfloat16": (jnp.bfloat16, False)}
# One model of each family is run in every type. The others are only traced, in the type that shows both a carry that
# changes and a constant that widens the rest.
RUN = ("gae", "pcd", "truncated", "memn2n")
CASES = [(kind, name) for kind in FAMILIES for name in (TYPES if kind in RUN else ["float32 under x64"])]


def types(tree):
    return {leaf.dtype for leaf in jax.tree.leaves(tree)}


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_steps_on_float32_data_keep_the_types(kind, name):
    (init, learner, batch), (dtype, x64) = FAMILIES[kind], TYPES[name]

    batch = jax.tree.map(np.copy, batch)  # JAX remembers an array's type from its first use, with or without x64

    def steps(model, batch):  # `scan` refuses a state that changes its types
        return jax.lax.scan(lambda state, _: learner.step(KEY, state, batch), learner.init(model), length=3)

    with jax.enable_x64(x64):
        model = jax.eval_shape(functools.partial(init, dtype=dtype))
        if kind in RUN:
            state, metrics = jax.jit(steps)(filled(model), batch)
            assert np.isfinite(metrics["loss"]).all() and len(np.unique(metrics["loss"])) == 3
        else:
            state, metrics = jax.eval_shape(steps, model, batch)
    assert types(model) == types(state.params) == {np.dtype(dtype)}
    wide = dtype == jnp.float64 or (x64 and kind == "boltzmann")
    assert (metrics["loss"].shape, metrics["loss"].dtype) == ((3,), np.float64 if wide else np.float32)


def filled(model):
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: (0.3 * rng.normal(size=leaf.shape)).astype(leaf.dtype), model)


LOOPS = {
    "gibbs": ("cd", lambda model: rbm.gibbs(KEY, model, BITS, sweeps=2)),
    "sample": ("cd", lambda model: rbm.sample(KEY, model, 2)),
    "conditional.sample": ("conditional", lambda model: conditional.sample(KEY, model, LABEL)),
    "four_way.predict": ("four-way", lambda model: four_way.predict(model, X, LABEL)),
    "motion.predict": ("fcrbm", lambda model: motion.predict(model, FRAMES, 2, style=H)),
    "rollout": ("pyramid", lambda model: pyramid.rollout(model, FRAMES, 5)),
    "run from a state": ("mrnn", lambda model: recurrent.run(model, TEXT, state=H)),
    "trace": ("ntm", lambda model: ntm.trace(model, FRAMES[0].astype(np.float64))),
}


@pytest.mark.parametrize(("dtype", "x64"), TYPES.values(), ids=TYPES)
def test_samplers_and_other_loops_carry_the_models_activations(dtype, x64):
    wanted = {np.dtype(np.float64 if dtype == jnp.float64 else np.float32)}
    with jax.enable_x64(x64):
        models = {
            kind: jax.eval_shape(functools.partial(FAMILIES[kind].init, dtype=dtype)) for kind, _ in LOOPS.values()
        }
        found = {name: types(jax.eval_shape(loop, models[kind])) for name, (kind, loop) in LOOPS.items()}
        assert found == dict.fromkeys(LOOPS, wanted)
        assert types(jax.eval_shape(lambda: associative.recall(associative.continuous(X, dtype=dtype), X)[0])) == wanted
        log_z = jax.eval_shape(
            lambda model: likelihood.reverse_ais(KEY, model, BITS, base_bias=0.0), models["cd"]
        ).log_z
        assert log_z.dtype == jnp.result_type(float)


def test_a_key_gives_the_same_narrow_weights_under_x64():
    init, expected = functools.partial(rbm.init, KEY, (5, 3)), 0.01 * jax.random.normal(KEY, (5, 3))
    assert_same(init(dtype=jnp.float32).weights, expected)
    with jax.enable_x64():
        assert_same(init(dtype="float32").weights, expected)
        assert_close(init(dtype=jnp.bfloat16).weights, expected, 1e-4)
        assert types(init()) == types(init(dtype=float)) == {np.dtype(np.float64)}


def test_every_builder_takes_a_dtype():
    def builders(module):
        for name in module.__all__:
            member = getattr(module, name)
            if inspect.ismodule(member):
                yield from builders(member)
            elif inspect.isfunction(member) and builds(inspect.signature(member)):
                yield member

    def builds(signature):
        made, first = signature.return_annotation, next(iter(signature.parameters), None)
        is_model = made == pyramid.Pyramid or (inspect.isclass(made) and hasattr(made, "replace"))
        return is_model and first in ("key", "patterns") and "data" not in signature.parameters  # whose type it takes

    families = (
        getattr(gated_jax, name) for name in ("gating", "layers", "energy", "relational", "recurrent", "memory")
    )
    found = [each for family in families for each in builders(family)]
    assert len(found) >= 28
    for build in [*found, *(preset.init for preset in PRESETS.values()), gated_jax.units.LearnedGaussian.create]:
        assert "dtype" in inspect.signature(build).parameters, build
        with pytest.raises(ValueError, match="floating-point"):
            build(dtype=int)


def test_float64_without_x64_is_refused():
    with pytest.raises(ValueError, match="jax_enable_x64"):
        gating.dense(KEY, (5, 3, 2), dtype=np.float64)
