"""Asynchronous Hopfield recall of probes with a tenth of their units flipped, and a continuous memory's update."""

import functools
from collections.abc import Iterator
from typing import Any

import hopfieldkit
import jax
import numpy as np
import torch

from experiments.benchmarks.timing import ON_GPU, Case, Work, aiming, repeating
from experiments.benchmarks.torch_peer import function_case, normal, repeated, tensor
from gated_jax.energy import associative, hopfield
from gated_jax.energy.hopfield import Hopfield

SPINS = np.array([-1, 1], np.float32)


def problem(size: int, count: int, batch_size: int) -> tuple[Hopfield, np.ndarray]:
    rng = np.random.default_rng(0)
    patterns = rng.choice(SPINS, (count, size))
    probes = patterns[np.arange(batch_size) % count] * rng.choice(SPINS, (batch_size, size), p=(0.1, 0.9))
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

    np.testing.assert_array_equal(hopfield.recall(network, probes)[0], theirs())
    ours = repeating(hopfield.recall, network, probes, count=repeats)
    name = f"`hopfield.recall`: {size} units, {count} patterns, {batch_size} probes"
    return Case(name, ours, {"hopfieldkit": Work(theirs, 1)})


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

    name = f"`associative.update`: {size} units, {count} patterns, {batch_size} probes"
    memory = associative.continuous(normal(count, size), beta=0.1)
    return function_case(name, associative.update, theirs, memory, normal(batch_size, size), count=repeats)


def cases() -> Iterator[Case]:
    yield aiming(recall_case(1024, 100, 256, 5), cpu=30)
    yield recall_case(101, 9, 37, 50)
    yield continuous_case(512, 4096, 256, 10)
    yield continuous_case(31, 101, 37, 1000)
    if ON_GPU:
        yield aiming(sweep_case(1024, 100, 256, 20), gpu=7)
