"""Trains a model with each kind of learner. The tests run it as a script, where it can have devices of its own.

python -m tests.training.on_mesh FOLDER DEVICES STEPS [PORT PROCESS]
"""

import sys
from pathlib import Path

import jax

if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", int(sys.argv[2]))
    if sys.argv[4:]:
        address = f"127.0.0.1:{sys.argv[4]}"
        jax.distributed.initialize(address, 2, int(sys.argv[5]), coordinator_bind_address=address)

import numpy as np
import optax
import pytest

from gated_jax import optim, training
from gated_jax.energy import contrastive, rbm
from gated_jax.errors import RunError
from tests.helpers import KEY, assert_close, normal, on_host
from tests.training import toy


def noted(name, array, rank=2):
    """Records the share of an array that a device holds."""

    def note(sharding):
        SHARES[name] = np.prod(sharding.shard_shape((16,) * rank)) / 16**rank

    jax.debug.inspect_array_sharding(array, callback=note)
    return array


def noting(name, learner, rank=2):
    return learner._replace(
        step=lambda key, state, batch: learner.step(key, state, (noted(name, batch[0], rank), batch[1]))
    )


def draw_chains(*arguments):
    v, *rest = CHAINS.draw(*arguments)
    return noted("chains", v), *rest


SHARES, CHAINS = {}, contrastive.pcd(2, chains=24)
ROWS = normal(0, 50, 3), normal(1, 50, 2)
CASES = {
    "gradient": {"data": ROWS, "batch_size": 16, "learner": noting("batch", toy.LEARNER)},
    "uneven stream": {"data": [tuple(array[first : first + 13] for array in ROWS) for first in (0, 13)]},
    "sweep": {
        "key": jax.random.split(KEY, 11),
        "learner": training.sweep(lambda rate: noting("members", toy.make(rate), 3), rate=np.linspace(0.01, 0.1, 11)),
        "params": {"w": normal(2, 11, 3, 2), "b": normal(3, 11, 2)},
    },
    "chains": {
        "data": normal(4, 50, 5) > 0,
        "batch_size": 16,
        "learner": contrastive.learner(optax.sgd(0.1), CHAINS._replace(draw=draw_chains), centred=True),
        "params": rbm.init(KEY, (5, 3), scale=0.5),
    },
    "hessian-free": {
        "data": ROWS,
        "batch_size": 48,
        "learner": optim.hessian_free(
            lambda key, params, batch: jax.numpy.tanh(noted("chunk", batch[0]) @ params["w"] + params["b"]),
            lambda outputs, batch: ((outputs - batch[1]) ** 2).mean(),
            curvature_rows=16,
            chunk_rows=16,
            iterations=2,  # more would converge, and leave rounding to choose among the iterates
        ),
    },
}


def results(folder, steps, mesh=None):
    """Each case's parameters and losses."""
    found = {}
    for name, case in CASES.items():
        result = toy.fit(**case, steps=steps, mesh=mesh, directory=folder and folder / name)
        found[f"{name}: losses"] = np.array([record["loss"] for record in result.history])
        found |= {f"{name}: array {i}": leaf for i, leaf in enumerate(on_host(result.params)[0])}
    return found


if __name__ == "__main__":
    folder, mesh = Path(sys.argv[1]), jax.make_mesh((2, jax.device_count() // 2), ("any", "names"))
    found = results(folder, int(sys.argv[3]), mesh)
    assert dict.fromkeys(["batch", "members", "chains", "chunk"], 1 / jax.device_count()) == SHARES, SHARES
    np.savez(folder / f"{jax.process_index()}.npz", **found)
    if sys.argv[4:]:
        with pytest.raises(ValueError, match="the same key"):
            toy.fit(key=jax.random.key(jax.process_index()), mesh=mesh)
        with pytest.raises(RunError, match="another run"):
            toy.fit(mesh=mesh, directory=folder / "chains")
    else:
        with jax.set_mesh(mesh):
            within = toy.fit(mesh=mesh).params
        assert_close(within, toy.fit().params)
