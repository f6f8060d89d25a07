"""Hopfield recall of probes with a tenth of their units flipped, other memories' updates, and a Boltzmann machine."""

import functools
from collections.abc import Iterator
from typing import Any

import hopfieldkit
import jax
import numpy as np
import torch

from experiments.benchmarks.timing import ON_GPU, Case, Work, repeating
from experiments.benchmarks.torch_peer import check_same_means, function_case, normal, repeated, tensor
from gated_jax.energy import associative, boltzmann, hopfield
from gated_jax.energy.hopfield import Hopfield

SPINS = np.array([-1, 1], np.float32)


def stored_and_noisy(size: int, count: int, batch_size: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    patterns = rng.choice(SPINS, (count, size))
    return patterns, patterns[np.arange(batch_size) % count] * rng.choice(SPINS, (batch_size, size), p=(0.1, 0.9))


def problem(size: int, count: int, batch_size: int) -> tuple[Hopfield, np.ndarray]:
    patterns, probes = stored_and_noisy(size, count, batch_size)
    network, peer = hopfield.store(patterns), hopfieldkit.HopfieldNetwork(size).fit(patterns)
    np.testing.assert_allclose(network.weights, peer.weights * size, atol=1e-9)
    return network, probes


def recall_case(size: int, count: int, batch_size: int, repeats: int) -> Case:
    network, probes = problem(size, count, batch_size)
    peer = hopfieldkit.HopfieldNetwork(size)
    peer.weights = np.asarray(network.weights, float)  # whole numbers, so that its ties are exact too
    # The peer sends a tie to 1. Drives are whole, so a threshold of minus a half makes us do the same.
    network = network.replace(thresholds=network.thresholds - 0.5)

    def theirs() -> list[np.ndarray]:
        return [peer.recall(probe, order="sequential") for probe in probes]

    weights = np.asarray(network.weights, np.float32)

    def batched() -> np.ndarray:
        states, before = probes.T.copy(), 0 * probes.T
        while not np.array_equal(states, before):
            before = states.copy()
            for row, unit in zip(weights, states, strict=True):
                np.sign(row @ states + 0.5, out=unit)
        return states.T

    for each in (theirs, batched):
        np.testing.assert_array_equal(hopfield.recall(network, probes)[0], each())
    ours = repeating(hopfield.recall, network, probes, count=repeats)
    name = f"`hopfield.recall`: {size} units, {count} patterns, {batch_size} probes"
    return Case(name, ours, {"hopfieldkit": Work(theirs, 1), "NumPy": Work(batched, 1)})


def sweep_case(size: int, count: int, batch_size: int, repeats: int) -> Case:
    network, probes = problem(size, count, batch_size)
    weights, start = tensor(network.weights), tensor(probes.T.copy())

    def theirs() -> torch.Tensor:
        states = start.clone()
        for row, unit in zip(weights, states, strict=True):
            torch.sign(torch.addmv(unit, states.T, row, beta=0.5), out=unit)  # half its own state wins a tie
        return states.T

    sweep = functools.partial(
        jax.jit(functools.partial(hopfield.recall, max_sweeps=1)), network, jax.device_put(probes)
    )
    np.testing.assert_array_equal(sweep()[0], theirs().cpu())
    ours = Work(lambda: [sweep() for _ in range(repeats)], repeats)
    return Case(
        f"`hopfield.recall`, one sweep: {size} units, {count} patterns, {batch_size} probes",
        ours,
        repeated(theirs, repeats),
    )


def continuous_case(size: int, count: int, batch_size: int, repeats: int) -> Case:
    def theirs(memory: Any, probes: torch.Tensor) -> torch.Tensor:
        return (0.1 * probes @ memory.patterns.T).softmax(1) @ memory.patterns

    name = f"`associative.update`: continuous, {size} units, {count} patterns, {batch_size} probes"
    memory = associative.continuous(normal(count, size), beta=0.1)
    return function_case(name, associative.update, theirs, memory, normal(batch_size, size), count=repeats)


def dense_case(size: int, count: int, batch_size: int, repeats: int) -> Case:
    def theirs(memory: Any, probes: torch.Tensor) -> torch.Tensor:
        overlaps, states = probes @ memory.patterns.T, []
        for column, old in zip(memory.patterns.T.contiguous(), probes.T, strict=True):
            overlaps.addr_(old, column, alpha=-1)
            states.append(torch.sign((3 * overlaps.square() + 1) @ column + old / 2))  # (m + x)^3 - (m - x)^3, halved
            overlaps.addr_(states[-1], column)
        return torch.stack(states, 1)

    patterns, probes = stored_and_noisy(size, count, batch_size)
    name = f"`associative.update`: dense, degree 3, {size} units, {count} patterns, {batch_size} probes"
    return function_case(name, associative.update, theirs, associative.dense(patterns), probes, count=repeats)


def boltzmann_case(size: int, chains: int, sweeps: int) -> Case:
    key = jax.random.key(0)
    machine = boltzmann.init(key, size, 0, scale=2 / size**0.5).replace(biases=jax.numpy.asarray(normal(size)))
    start = jax.numpy.zeros((chains, size))
    ours = functools.partial(boltzmann.sample, key, machine, start, temperatures=np.ones(sweeps))
    weights, biases, states = map(tensor, (machine.weights, machine.biases, start.T.copy()))

    def theirs() -> None:
        thresholds = torch.rand_like(states).logit() - biases[:, None]
        for row, unit, threshold in zip(weights, states, thresholds, strict=True):
            torch.gt(row @ states, threshold, out=unit)

    peers = repeated(theirs, sweeps)
    next(iter(peers.values())).call()
    check_same_means(ours()[0], states.T.cpu())
    return Case(f"`boltzmann.sample`: a sweep, {size} units, {chains} chains", Work(ours, sweeps), peers)


def cases() -> Iterator[Case]:
    yield recall_case(1024, 100, 256, 5)
    yield recall_case(101, 9, 37, 50)
    yield continuous_case(512, 4096, 256, 10)
    yield continuous_case(31, 101, 37, 1000)
    yield dense_case(256, 1024, 256, 1)
    yield dense_case(31, 101, 37, 100)
    yield boltzmann_case(256, 256, 30)
    yield boltzmann_case(19, 37, 500)
    if ON_GPU:
        yield sweep_case(1024, 100, 256, 20)
