"""Comparisons, small gates, and the plain NumPy that they are checked against."""

import json

import jax
import numpy as np

from gated_jax import cli, gating

KEY = jax.random.key(7)
SIZES = (5, 3, 2)
SHARED_SIZES = (5, 5, 2)
CORES = {"dense": {}, "tucker": {"factors": (4, 4, 6)}, "factored": {"factors": 4}, "rotational": {"factors": 4}}

BVH = """HIERARCHY
ROOT Hips
{
  OFFSET 0 0 0
  CHANNELS 4 Xposition Yposition Zposition Yrotation
  JOINT Left Leg
  {
    OFFSET 1 0 0
    CHANNELS 2 Xrotation Zrotation
    End Site
    {
      OFFSET 0 2 0
    }
  }
}
MOTION
Frames: 2
Frame Time: 0.04
0 0 0 0 0 0
5 1 0 90 90 0
"""


def on_host(tree):
    """The tree with NumPy leaves, and typed keys as their data."""

    def convert(leaf):
        is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return np.asarray(jax.random.key_data(leaf) if is_key else leaf)

    return [convert(leaf) for leaf in jax.tree.leaves(tree)], jax.tree.structure(tree)


def assert_close(actual, expected, tolerance=1e-4):
    """Arrays or trees agree in form and, with no broadcasting, in value."""
    (got, got_form), (wanted, wanted_form) = on_host(actual), on_host(expected)
    assert got_form == wanted_form
    for a, b in zip(got, wanted, strict=True):
        assert a.shape == b.shape
        np.testing.assert_allclose(a.astype(float), b.astype(float), tolerance, tolerance, equal_nan=False)


def assert_same(actual, expected):
    """Bit for bit on a CPU. A GPU may order its sums differently from run to run."""
    assert_close(actual, expected, 0 if jax.default_backend() == "cpu" else 1e-4)


def command(*words):
    return cli.main([str(word) for word in words])


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def assert_refused(status, capsys, message):
    out, err = capsys.readouterr()
    assert (status, out, err.count("\n")) == (1, "", 1), err
    assert err.startswith("gated-jax: error: ")
    assert message in err


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def random_gate(core="factored", sizes=None, **options):
    """A gate whose every array, biases included, is far from zero."""
    if core != "dense":
        options = {"shared": False} | options
    sizes = sizes or (SHARED_SIZES if options.get("shared") else SIZES)
    return randomised(lambda: getattr(gating, core)(KEY, sizes, **({"tied": True} | CORES[core] | options)))


def randomised(init):
    """A model of the form that `init()` gives, whose every array is far from zero."""
    leaves, form = jax.tree.flatten(jax.eval_shape(init))
    return form.unflatten(jax.device_put(0.5 * normal(100 + i, *leaf.shape)) for i, leaf in enumerate(leaves))


def states(gate, rows=7):
    return [normal(layer, rows, size) for layer, size in enumerate(gate.sizes)]


def binary_states(size):
    return (np.arange(2**size)[:, None] >> np.arange(size) & 1).astype(np.float32)


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def dense_tensor(core, driven):
    """The tensor that drives a layer, from the core's stored arrays alone."""
    own = core.outward[driven]
    if isinstance(core, gating.Dense):
        return np.asarray(core.weights if own is None else own, float)
    banks = [core.inward[0] if bank is None else bank for bank in core.inward]
    banks = [np.asarray(own if layer == driven and own is not None else b, float) for layer, b in enumerate(banks)]
    if isinstance(core, gating.Tucker):
        return np.einsum("abc,ia,jb,kc->ijk", np.asarray(core.centre), *banks)
    if isinstance(core, gating.Rotational):
        banks = [as_complex(banks[0]), as_complex(banks[1]).conj(), as_complex(banks[2])]
    axes = "ijklm"[: len(banks)]
    return np.einsum(",".join(f"{axis}f" for axis in axes) + f"->{axes}", *banks).real


def as_complex(bank):
    real, imaginary = np.split(np.asarray(bank, float), 2, -1)
    return real + 1j * imaginary


def dense_pre_activation(gate, layers, driven):
    """Eq. 1. The entry of `layers` for the driven layer is ignored."""
    axes = "ijklm"[: len(layers)]
    others = [layer for layer in range(len(layers)) if layer != driven]
    formula = ",".join([axes, *(f"...{axes[layer]}" for layer in others)]) + f"->...{axes[driven]}"
    product = np.einsum(formula, dense_tensor(gate.core, driven), *(layers[layer] for layer in others))
    return product + np.asarray(gate.biases[driven])


def finite_gradient(function, point, step=1e-5):
    """Central differences of a scalar NumPy function, in float64."""
    point = np.asarray(point, float)
    offsets = step * np.eye(point.size).reshape(-1, *point.shape)
    return np.reshape([(function(point + d) - function(point - d)) / (2 * step) for d in offsets], point.shape)
