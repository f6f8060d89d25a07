"""Evaluation metrics for gated models. They run on the host."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from gated_jax.errors import InputError

__all__ = ["cluster_accuracy", "probe_accuracy", "relative_error"]


def relative_error(predicted: ArrayLike, target: ArrayLike) -> float:
    """Computes the mean squared error relative to the target's variance: `1 - R^2`, pooled over features.

    `mean((predicted - target)^2) / mean(var(target, axis=0))`. It runs on the host.

    Args:
        predicted: The predictions, `(rows, ...)`.
        target: The true values, in the same shape.

    Returns:
        0 at best, and 1 for predicting the mean of the target's rows.

    Raises:
        InputError: If the target's rows are all the same, so that they have no variance.
    """
    predicted, target = np.asarray(predicted, float), np.asarray(target, float)
    if predicted.shape != target.shape:
        raise ValueError(f"`predicted` has shape {predicted.shape}, but `target` has shape {target.shape}")
    if (target == target[:1]).all():  # their computed variance need not be 0, since the mean is rounded
        raise InputError(
            "the test rows are too few or all the same, so an error relative to their variance is undefined"
        )
    size = np.abs(target - target.mean(0)).max()  # divided out, so that no square overflows
    return float(np.mean(((predicted - target) / size) ** 2) / np.mean(np.var(target / size, axis=0)))


def probe_accuracy(features: ArrayLike, labels: ArrayLike) -> float:
    """Computes the accuracy of a linear probe: a logistic regression fitted to the even rows and tested on the odd.

    The features are standardised by the even rows alone. It runs on the host, with scikit-learn.

    Args:
        features: The representation to test, `(rows, features)`.
        labels: The class of each row.

    Returns:
        The fraction of odd rows classified correctly, from 0 to 1.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    rows, classes = np.asarray(features, float), np.asarray(labels)
    rows = StandardScaler().fit(rows[::2]).transform(rows)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # which can only lower the figure
        probe = LogisticRegression(max_iter=300).fit(rows[::2], classes[::2])
    return float(probe.score(rows[1::2], classes[1::2]))


def cluster_accuracy(clusters: ArrayLike, labels: ArrayLike) -> float:
    """Computes the purity of a clustering: how often an example has the commonest label of its cluster.

    Several clusters may take one label, so it rises with the number of clusters. It runs on the host, with
    scikit-learn.

    Args:
        clusters: The cluster of each example, `(rows,)`.
        labels: The true class of each example, `(rows,)`.

    Returns:
        A fraction from 0 to 1.
    """
    from sklearn.metrics.cluster import contingency_matrix

    counts = contingency_matrix(labels, clusters)
    return float(counts.max(0).sum() / counts.sum())
