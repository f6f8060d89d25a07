"""A skip connection around a network: a plain model, fitted beforehand, from which outputs move as far as helps."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from gated_jax.data.rows import Arrays
from gated_jax.errors import InputError
from gated_jax.recipes.recipe import Recipe

SHARE = "network_share"


class SkipRecipe(Recipe):
    """The plain model is part of the preprocessing. The network trains, and is validated, as it would be alone.

    `validate` also records the best `network_share`, and an opened run has that of its kept weights. Until then, and
    where there is no plain model, it is `None` and the network stands alone.
    """

    _: dataclasses.KW_ONLY
    network_share: float | None = None

    def mixed(self, plain: np.ndarray, network: Any) -> np.ndarray:
        """`plain + network_share * (network - plain)`."""
        return (plain + self.network_share * (np.asarray(network) - plain)).astype(network.dtype)


def with_share(recipe: Recipe, metrics: Mapping[str, Any]) -> Recipe:
    """A recipe with the share that validation recorded, if it has a skip connection."""
    return dataclasses.replace(recipe, network_share=metrics.get(SHARE)) if isinstance(recipe, SkipRecipe) else recipe


def encoded_parts(recipe: Recipe, data: Arrays) -> tuple[Any, Any]:
    """The rows that will train and validate."""
    try:
        train, valid = map(recipe.encode, recipe.split_validation(data))
    except InputError:
        train = valid = recipe.encode(data)
    return train, valid


def affine(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A linear model whose biases are its last row."""
    return x @ weights[:-1] + weights[-1]


def nearest_share(plain: np.ndarray, network: Any, truth: np.ndarray, *, doubt: float = 0) -> float:
    """The share that minimises the summed squared error plus `doubt * share^2`, in twentieths."""
    needed, offered = truth - plain, np.asarray(network, float) - plain
    best = np.vdot(needed, offered) / (np.vdot(offered, offered) + doubt + 1e-30)
    return float(np.round(20 * best.clip(0, 1)) / 20)


def likeliest_share(plain: np.ndarray, network: np.ndarray, weights: np.ndarray) -> float:
    """That of two densities, from rows' log-probabilities, in hundredths. Two more rows count for the plain one."""
    shares = np.arange(100) / 100
    scores = weights @ log_mixed(plain[:, None], network[:, None], shares) + 2 * np.log1p(-shares)
    return float(shares[scores.argmax()])


def log_mixed(plain: np.ndarray, network: np.ndarray, share: Any) -> np.ndarray:
    """`log((1 - share) exp(plain) + share exp(network))`."""
    with np.errstate(divide="ignore"):
        return np.logaddexp(plain + np.log1p(-share), network + np.log(share))
