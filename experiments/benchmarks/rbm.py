"""The RBM's three loops: a PCD-1 update through `fit`, a Gibbs sweep, and a temperature of AIS."""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from sklearn.neural_network import BernoulliRBM

from experiments.benchmarks.timing import Case, Work
from experiments.benchmarks.torch_peer import DEVICE, ON_GPU, repeated, tensor
from gated_jax import training
from gated_jax.energy import contrastive, likelihood, rbm

KEY = jax.random.key(0)


def random_model(sizes: tuple[int, int]) -> rbm.RBM:
    return rbm.init(KEY, sizes, scale=1 / np.sqrt(sizes[0])).replace(visible_bias=jnp.full(sizes[0], -1.0))


def random_rows(count: int, width: int) -> np.ndarray:
    return (np.random.default_rng(0).random((count, width)) < 0.2).astype(np.float32)


def scikit_model(model: rbm.RBM, batch_size: int = 100) -> BernoulliRBM:
    peer = BernoulliRBM(model.sizes[1], learning_rate=0.05, batch_size=batch_size, n_iter=1, random_state=0)
    peer.components_ = np.array(model.weights.T, order="F")
    peer.intercept_visible_, peer.intercept_hidden_ = np.array(model.visible_bias), np.array(model.hidden_bias)
    return peer


def update(sizes: tuple[int, int], batch_size: int, steps: int) -> Case:
    model, data = rbm.init(KEY, sizes), random_rows(steps * batch_size, sizes[0])
    learner = contrastive.learner(optax.sgd(0.05), contrastive.pcd(1, chains=batch_size))
    ours = functools.partial(training.fit, KEY, learner, model, jnp.asarray(data), steps=steps, batch_size=batch_size)
    theirs = functools.partial(scikit_model(model, batch_size).fit, data)
    np.testing.assert_allclose(rbm.reconstruct(ours().params, data).mean(), theirs().gibbs(data).mean(), atol=0.02)
    name = f"RBM {sizes[0]} x {sizes[1]}: PCD-1 update, batch {batch_size}"
    return Case(name, Work(functools.partial(ours, progress=False), steps), {"scikit-learn": Work(theirs, steps)})


def gibbs(sizes: tuple[int, int], chains: int, sweeps: int) -> Case:
    model, start = random_model(sizes), random_rows(chains, sizes[0])
    ours = functools.partial(rbm.gibbs, KEY, model, jnp.asarray(start), sweeps=sweeps)
    w, b, c, v = map(tensor, (model.weights, model.visible_bias, model.hidden_bias, start))

    def torch_sweep() -> None:
        h = torch.bernoulli(torch.sigmoid(torch.addmm(c, v, w)))
        torch.bernoulli(torch.sigmoid(torch.addmm(b, h, w.T)), out=v)

    peers = repeated(torch_sweep, sweeps)
    next(iter(peers.values())).call()
    np.testing.assert_allclose(ours().mean(), v.mean().item(), atol=4 / np.sqrt(start.size))
    if not ON_GPU:
        peer = scikit_model(model)

        def scikit_sweeps() -> np.ndarray:  # `gibbs` returns booleans, which the next call would widen to float64
            return functools.reduce(lambda v, _: peer.gibbs(v).astype(np.float32), range(sweeps), start)

        np.testing.assert_allclose(ours().mean(), scikit_sweeps().mean(), atol=4 / np.sqrt(start.size))
        peers["scikit-learn"] = Work(scikit_sweeps, sweeps)
    return Case(f"RBM {sizes[0]} x {sizes[1]}: Gibbs sweep, {chains} chains", Work(ours, sweeps), peers)


def ais(sizes: tuple[int, int], temperatures: int) -> Case:
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.partition_function.ais import compute_partition_function_ais

    model = random_model(sizes)
    peer = BBRBM(*map(tensor, (model.weights, model.visible_bias, model.hidden_bias)), device=torch.device(DEVICE))
    ours = functools.partial(likelihood.ais, KEY, model, base_bias=model.visible_bias, temperatures=temperatures)
    theirs = functools.partial(compute_partition_function_ais, 100, temperatures + 1, peer)
    np.testing.assert_allclose(ours().log_z, theirs(), atol=0.5)
    name = f"RBM {sizes[0]} x {sizes[1]}: AIS temperature, 100 chains"
    return Case(name, Work(ours, temperatures), {"rbms": Work(theirs, temperatures)})


def cases() -> Iterator[Case]:
    if ON_GPU:
        yield gibbs((784, 500), 100, 2000)
        yield gibbs((784, 500), 16_384, 200)
        return
    yield update((784, 500), 100, 200)
    yield update((61, 37), 23, 3000)
    yield gibbs((784, 500), 100, 300)
    yield gibbs((61, 37), 23, 3000)
    yield ais((784, 500), 200)
    yield ais((61, 37), 1000)
