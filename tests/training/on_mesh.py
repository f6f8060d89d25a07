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
from tests.helpers import KEY, normal, on_host
from tests.training import toy


def reporting_split(learner):
    """Records how many rows of each batch a device holds."""

    def step(key, state, batch):
        jax.debug.inspect_array_sharding(batch[0], callback=lambda s: SHARDS.append(s.shard_shape(batch[0].shape)[0]))
        return learner.step(key, state, batch)

    return learner._replace(step=step)


SHARDS = []
ROWS = normal(0, 50, 3), normal(1, 50, 2)
CASES = {
    "gradient": {"data": ROWS, "batch_size": 16, "learner": reporting_split(toy.LEARNER)},
    "uneven stream": {"data": [tuple(array[first : first + 13] for array in ROWS) for first in (0, 13)]},
    "sweep": {
        "key": jax.random.split(KEY, 11),
        "learner": training.sweep(toy.make, rate=np.linspace(0.01, 0.1, 11)),
        "params": {"w": normal(2, 11, 3, 2), "b": normal(3, 11, 2)},
    },
    "chains": {
        "data": normal(4, 50, 5) > 0,
        "batch_size": 16,
        "learner": contrastive.learner(optax.sgd(0.1), contrastive.pcd(2, chains=24), centred=True),
        "params": rbm.init(KEY, (5, 3), scale=0.5),
    },
    "hessian-free": {
        "data": ROWS,
        "batch_size": 40,
        "learner": optim.hessian_free(
            lambda key, params, batch: jax.numpy.tanh(batch[0] @ params["w"] + params["b"]),
            lambda outputs, batch: ((outputs - batch[1]) ** 2).mean(),
            damping=10.0,
            curvature_rows=16,
            chunk_rows=16,
            iterations=4,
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
    np.savez(folder / f"{jax.process_index()}.npz", **results(folder, int(sys.argv[3]), mesh), shard=SHARDS[0])
    if sys.argv[4:]:
        with pytest.raises(ValueError, match="the same key"):
            toy.fit(key=jax.random.key(jax.process_index()), mesh=mesh)
