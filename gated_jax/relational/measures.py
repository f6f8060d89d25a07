"""Figures of merit for gated models. They run on the host."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from gated_jax.errors import InputError

__all__ = ["cluster_accuracy", "probe_accuracy", "relative_error"]


def relative_error(predicted: ArrayLike, target: ArrayLike) -> float:
    """The squared error over the variance of the target's rows: 1 for predicting their mean, and 0 at best."""
    predicted, target = np.asarray(predicted, float), np.asarray(target, float)
    if predicted.shape != target.shape:
        raise ValueError(f"`predicted` has shape {predicted.shape}, but `target` has shape {target.shape}")
    size = np.abs(target - target.mean(0)).max()  # divided out, so that no square overflows
    if not size:
        raise InputError(
            "the test rows are too few or all the same, so an error relative to their variance is undefined"
        )
    return float(np.mean(((predicted - target) / size) ** 2) / np.mean(np.var(target / size, axis=0)))


def probe_accuracy(features: ArrayLike, labels: ArrayLike) -> float:
    """How often a logistic regression, fitted to the even rows, finds the label of an odd one."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    rows, classes = scale(np.asarray(features, float)), np.asarray(labels)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # which can only lower the figure
        probe = LogisticRegression(max_iter=300).fit(rows[::2], classes[::2])
    return float(probe.score(rows[1::2], classes[1::2]))


def cluster_accuracy(clusters: ArrayLike, labels: ArrayLike) -> float:
    """How often an example has the commonest label of its cluster. It rises with the number of clusters."""
    from sklearn.metrics.cluster import contingency_matrix

    counts = contingency_matrix(labels, clusters)
    return float(counts.max(0).sum() / counts.sum())
