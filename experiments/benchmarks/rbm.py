"""The RBM's three loops: a PCD-1 update through `fit`, a Gibbs sweep, a temperature of AIS; and up-down."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from sklearn.neural_network import BernoulliRBM
from torch.nn import functional

from experiments.benchmarks.timing import ON_GPU, Case, Work
from experiments.benchmarks.torch_peer import (
    DEVICE,
    check_same_means,
    draw,
    repeated,
    tensor,
    torch_precision,
    training_case,
)
from gated_jax import training
from gated_jax.energy import contrastive, dbn, fused, likelihood, partition, rbm

KEY = jax.random.key(0)


def random_model(sizes: tuple[int, int], gain: float = 1) -> rbm.RBM:
    return rbm.init(KEY, sizes, scale=gain / np.sqrt(sizes[0])).replace(visible_bias=jnp.full(sizes[0], -1.0))


def product(sizes: tuple[int, int], rows: int) -> int:
    return 2 * sizes[0] * sizes[1] * rows


def random_rows(count: int, width: int) -> np.ndarray:
    return (np.random.default_rng(0).random((count, width)) < 0.2).astype(np.float32)


def scikit_model(model: rbm.RBM, batch_size: int = 100) -> BernoulliRBM:
    peer = BernoulliRBM(model.sizes[1], learning_rate=0.05, batch_size=batch_size, n_iter=1, random_state=0)
    peer.components_ = np.array(model.weights.T, order="F")
    peer.intercept_visible_, peer.intercept_hidden_ = np.array(model.visible_bias), np.array(model.hidden_bias)
    return peer


def update(sizes: tuple[int, int], batch_size: int, steps: int) -> Case:
    rng = np.random.default_rng(0)
    model, data = rbm.init(KEY, sizes), random_rows(3, sizes[0])[rng.integers(3, size=steps * batch_size)]
    learner = contrastive.learner(optax.sgd(0.05), contrastive.pcd(1, chains=batch_size))
    ours = functools.partial(training.fit, KEY, learner, model, jnp.asarray(data), steps=steps, batch_size=batch_size)
    theirs = functools.partial(scikit_model(model, batch_size).fit, data)
    rebuilt = rbm.gibbs(KEY, ours().params, data[:500], sweeps=1), theirs().gibbs(data[:500])
    wrong = [np.mean(each != data[:500]) for each in rebuilt]  # biases alone would get a fifth wrong
    np.testing.assert_array_less(wrong, 0.1)
    name = f"`fit`: RBM {sizes[0]} x {sizes[1]}, PCD-1, batch {batch_size}"
    return Case(
        name,
        Work(functools.partial(ours, progress=False), steps),
        {"scikit-learn": Work(theirs, steps)},
        5 * product(sizes, batch_size),
    )


def gibbs(sizes: tuple[int, int], chains: int, sweeps: int, sampler: Callable[..., Any] = rbm.gibbs) -> Case:
    model, start = random_model(sizes, 3), random_rows(chains, sizes[0])
    ours = functools.partial(sampler, KEY, model, jnp.asarray(start), sweeps=sweeps)
    w, b, c, v = map(tensor, (model.weights, model.visible_bias, model.hidden_bias, start))

    def torch_sweep() -> None:
        v.copy_(draw(torch.addmm(b, draw(torch.addmm(c, v, w)), w.T)))

    peers = repeated(torch_sweep, sweeps)
    next(iter(peers.values())).call()
    check_same_means(ours(), v.cpu())
    if not ON_GPU:
        peer = scikit_model(model)

        def scikit_sweeps() -> np.ndarray:  # `gibbs` returns booleans, which the next call would widen to float64
            return functools.reduce(lambda v, _: peer.gibbs(v).astype(np.float32), range(sweeps), start)

        check_same_means(ours(), scikit_sweeps())
        peers["scikit-learn"] = Work(scikit_sweeps, sweeps)
    name = f"`{'rbm' if sampler is rbm.gibbs else 'fused'}.gibbs`: a sweep, {sizes[0]} x {sizes[1]}, {chains} chains"
    return Case(name, Work(ours, sweeps), peers, 2 * product(sizes, chains))


def torch_ais(model: rbm.RBM, temperatures: int, precision: str) -> float:
    """From the model's own visible bias, with one product each way for a temperature."""
    w, b, c = map(tensor, (model.weights, model.visible_bias, model.hidden_bias))
    v, betas = draw(b.expand(100, -1)), partition.schedule(temperatures).tolist()
    log_weights = functional.softplus(b).sum() + len(c) * np.log(2)
    with torch_precision(precision):
        for before, after in itertools.pairwise(betas):
            a = torch.addmm(c, v, w)
            log_weights = log_weights + (functional.softplus(after * a) - functional.softplus(before * a)).sum(1)
            v = draw(torch.addmm(b, draw(after * a), w.T, alpha=after))
    return float(log_weights.logsumexp(0) - np.log(len(v)))


def ais(sizes: tuple[int, int], temperatures: int) -> Case:
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.partition_function.ais import compute_partition_function_ais

    model = random_model(sizes)
    peer = BBRBM(*map(tensor, (model.weights, model.visible_bias, model.hidden_bias)), device=torch.device(DEVICE))
    ours = functools.partial(likelihood.ais, KEY, model, base_bias=model.visible_bias, temperatures=temperatures)
    theirs = functools.partial(compute_partition_function_ais, 100, temperatures + 1, peer)
    peers = {"rbms": theirs, "PyTorch": functools.partial(torch_ais, model, temperatures, "highest")}
    if model.rounded() is not model:
        peers["PyTorch, bfloat16 products"] = functools.partial(torch_ais, model, temperatures, "medium")
    np.testing.assert_allclose([each() for each in peers.values()], ours().log_z, atol=0.5)
    name = f"`likelihood.ais`: a temperature, {sizes[0]} x {sizes[1]}, 100 chains"
    return Case(
        name,
        Work(ours, temperatures),
        {peer: Work(each, temperatures) for peer, each in peers.items()},
        2 * product(sizes, 100),
    )


def torch_up_down(network: Any, x: torch.Tensor) -> torch.Tensor:
    def up(layer: Any, v: torch.Tensor) -> torch.Tensor:
        return torch.addmm(layer.hidden_bias, v, layer.weights)

    def down(layer: Any, h: torch.Tensor) -> torch.Tensor:
        return functional.linear(h, layer.weights, layer.visible_bias)

    top, awake, cost = network.top, x, functools.partial(functional.binary_cross_entropy_with_logits, reduction="sum")
    costs = []
    for recogniser, generator in zip(network.upward, network.downward, strict=True):
        below, awake = awake, draw(up(recogniser, awake))
        costs.append(cost(down(generator, awake), below))
    a = first = up(top, awake)
    rounded = rbm.bfloat16_is_fast() and top.weights.numel() >= rbm._FEWEST_ROUNDED  # as our later sweeps are
    with torch_precision("medium" if rounded else torch.get_float32_matmul_precision()):
        for _ in range(3):
            a = up(top, asleep := draw(down(top, draw(a))))
    costs += [
        ((asleep - awake) @ top.visible_bias).sum(),
        (functional.softplus(a) - functional.softplus(first)).sum(),
    ]
    for recogniser, generator in zip(network.upward[::-1], network.downward[::-1], strict=True):
        above, asleep = asleep, draw(down(generator, asleep))
        costs.append(cost(up(recogniser, asleep), above))
    return torch.stack(costs).sum() / len(x)


def up_down(sizes: tuple[int, ...], batch_size: int, steps: int) -> Case:
    return training_case(
        f"DBN {'-'.join(map(str, sizes))}, up-down",
        lambda key: dbn.untied(jax.tree.map(lambda leaf: 10 * leaf, dbn.init(key, sizes))),
        lambda key, network, batch: dbn.up_down_loss(key, network, *batch),
        torch_up_down,
        [random_rows(2000, sizes[0])],
        batch_size,
        steps,
        compiled=sizes[0] < 100,
    )


def cases() -> Iterator[Case]:
    if ON_GPU:
        yield gibbs((784, 500), 100, 2000)
        yield gibbs((784, 500), 16_384, 200)
        if fused.runs_here():
            yield gibbs((784, 500), 16_384, 200, fused.gibbs)
    else:
        yield update((784, 500), 100, 100)
        yield update((61, 37), 23, 3000)
        yield gibbs((784, 500), 100, 150)
        yield gibbs((61, 37), 23, 3000)
    yield ais((784, 500), 100)
    yield ais((61, 37), 500)
    yield up_down((784, 500, 500, 2000), 100, 100 if ON_GPU else 8)
    yield up_down((61, 37, 29, 43), 23, 300)
